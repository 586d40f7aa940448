"""Measures a resampler's response with tones, and runs code on each vector path."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pysleep import _core
from pysleep.io.resampling import Resampler


@contextmanager
def simd_path(name):
    _core.use_simd_path(name)
    try:
        yield
    finally:
        _core.use_simd_path(_core.simd_paths()[0])


def resample(samples, rate_in, rate_out):
    resampler = Resampler(rate_in, rate_out)
    return np.concatenate([resampler.push(samples), resampler.flush()])


@dataclass
class Response:
    ripple_db: float  # the worst up to 80% of the lower Nyquist frequency
    rejection_db: float  # the least, of tones from that Nyquist frequency up and of the images of tones below it
    delay_seconds: float  # the largest


def measure_response(rate_in, rate_out, tones=60):
    resampler, lower = Resampler(rate_in, rate_out), float(min(rate_in, rate_out))
    times = np.arange(int(200 / lower * rate_in)) / float(rate_in)

    def respond(hertz):
        """The gain at `hertz`, and the size of all else that comes out, away from the edges."""
        tone = np.exp(2j * np.pi * hertz * times)
        real, imaginary = (np.concatenate([resampler.push(x), resampler.flush()]) for x in (tone.real, tone.imag))
        turned = (real + 1j * imaginary) * np.exp(-2j * np.pi * hertz * np.arange(len(real)) / float(rate_out))
        middle = turned[len(turned) // 5 : -len(turned) // 5]
        return middle.mean(), middle.std()

    passband = np.linspace(0.01, 0.4, tones) * lower
    gains, leaks = np.array([respond(hertz) for hertz in passband]).T
    leaks = list(leaks.real)
    if rate_in > rate_out:
        # Closely spaced near the edge, where the side lobes are highest.
        nyquist = float(rate_in) / 2
        stopband = np.r_[
            np.linspace(lower / 2, min(0.6 * lower, nyquist), tones), np.geomspace(lower / 2, nyquist, 3 * tones)
        ]
        leaks += [np.hypot(*np.abs(respond(hertz))) for hertz in stopband]
    return Response(
        ripple_db=np.abs(20 * np.log10(np.abs(gains))).max(),
        rejection_db=-20 * np.log10(max(leaks)),
        delay_seconds=np.abs(np.angle(gains) / (2 * np.pi * passband)).max(),
    )

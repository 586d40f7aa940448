"""Designs the resampling filters by linear programming.

    python csrc/design_filters.py | clang-format > csrc/src/filter_tables.hpp

Frequencies are in units of the lower sampling rate, so the passband ends at 0.4 and the stopband starts at 0.5.
"""

import numpy as np
from scipy.optimize import linprog

RADIUS = 20
COSINES = 26
HALFBAND_PAIRS = range(2, 11)
HALFBAND_LEAK = 10 ** (-81 / 20)


def minimax(basis: np.ndarray, target: np.ndarray, tolerance: np.ndarray) -> tuple[np.ndarray, float]:
    """The coefficients with the least worst error, in tolerances. The first row, 0 Hz, is met exactly."""
    rows, wanted = basis / tolerance[:, None], target / tolerance
    error = -np.ones((len(rows), 1))
    solution = linprog(
        np.r_[np.zeros(basis.shape[1]), 1],
        np.r_[np.c_[rows, error], np.c_[-rows, error]],
        np.r_[wanted, -wanted],
        np.c_[basis[:1], 0],
        target[:1],
        bounds=(None, None),
    ).x
    return solution[:-1], solution[-1]


def cosine_responses(frequencies: np.ndarray) -> np.ndarray:
    """The spectrum of each cos((k + 1/2) pi t / RADIUS), for |t| < RADIUS."""
    scaled, centres = 2 * RADIUS * frequencies[:, None], np.arange(COSINES) + 0.5
    return RADIUS * (np.sinc(scaled - centres) + np.sinc(scaled + centres))


def design_lowpass() -> np.ndarray:
    passband, stopband = np.linspace(0, 0.4, 400), np.linspace(0.5, 2, 1501)
    # Flattest at low frequencies, where most of a biosignal's power is.
    ripple_db = 0.002 + 0.043 * (passband / 0.4) ** 2
    # Sampling folds the side lobes onto each other, so they must start lower than 80 dB, and fall away.
    leak = 10 ** (-84 / 20) * (0.5 / stopband) ** 2
    # Each phase is scaled to sum to one. On the way up, that turns any response at 1 into an image of every tone.
    leak[np.isclose(stopband, 1)] = 1e-7
    coefficients, error = minimax(
        cosine_responses(np.r_[passband, stopband]),
        np.r_[np.ones_like(passband), np.zeros_like(stopband)],
        np.r_[10 ** (ripple_db / 20) - 1, leak],
    )
    if error > 1:
        raise SystemExit(f"the lowpass misses its tolerances by {error:.2f} times: raise RADIUS")
    return coefficients


def design_halfband(pairs: int, lowpass: np.ndarray) -> tuple[float, np.ndarray]:
    """The least ratio of rates at which halving with so many taps lets no alias through the lowpass; and the taps."""
    frequencies = np.linspace(0, 0.49, 300)
    tolerance = HALFBAND_LEAK / np.abs(cosine_responses(frequencies) @ lowpass)

    def design(ratio: float) -> tuple[np.ndarray, float]:
        basis = 2 * np.cos(2 * np.pi * frequencies[:, None] / ratio * (2 * np.arange(pairs) + 1))
        return minimax(basis, np.full_like(frequencies, 0.5), tolerance)

    fails, works = 2.0, 2 + 160 / pairs**2
    while works - fails > 0.005:
        middle = (fails + works) / 2
        fails, works = (fails, middle) if design(middle)[1] <= 1 else (middle, works)
    return works, design(works)[0]


def braces(values: np.ndarray) -> str:
    return "{" + ", ".join(f"{value:.10g}" for value in values) + "}"


def main() -> None:
    lowpass = design_lowpass()
    halfbands = [(pairs, *design_halfband(pairs, lowpass)) for pairs in HALFBAND_PAIRS]
    rows = "".join(f"{{{ratio:.3f}, {pairs}, {braces(taps)}}},\n" for pairs, ratio, taps in halfbands)
    print(f"""// Written by csrc/design_filters.py.
#pragma once

#include "kernels.hpp"

namespace pysleep {{

// h(t) = sum of kLowpassCosines[k] cos((k + 1/2) pi t / radius) for |t| < radius, in samples of the lower rate.
inline constexpr int kLowpassRadius = {RADIUS};
inline constexpr double kLowpassCosines[] = {braces(lowpass)};

// Cheapest first.
inline constexpr Halfband kHalfbands[] = {{
{rows}}};

}}  // namespace pysleep""")


if __name__ == "__main__":
    main()

"""Units, references and which epochs are valid."""

import numpy as np
import pytest

from pysleep import _core
from pysleep.errors import InputWarning
from pysleep.io.recordings.edf import Signal, read_epochs
from tests.io.edf_files import Stored, noise, write_edf
from tests.io.filter_response import resample, simd_path
from tests.io.recordings.edf.reading import invalid, read


@pytest.mark.parametrize(
    ("unit", "microvolts"),
    [
        *((micro, 1) for micro in ("uV", "UV", "µV", "μV", b"\xb5V", b"\x83\xcaV", b"\xe6V", "?V", "uVolt", "мкВ")),
        *(("mV", 1e3), ("mv", 1e3), ("V", 1e6), ("Volts", 1e6), ("nV", 1e-3), ("%", 1), ("V/s", 1)),
    ],
)
def test_voltages_come_in_microvolts(path, unit, microvolts):
    signal = Stored("x", noise(2, 10), unit)
    np.testing.assert_allclose(
        read(write_edf(path, [signal]), Signal(0))[0].ravel(), signal.values() * microvolts, 1e-6
    )


@pytest.mark.parametrize(("unit", "warning"), [("", "no unit"), ("NV", "unknown unit 'NV'")])
def test_an_unknown_unit_is_left_unscaled(path, unit, warning):
    signal = Stored("x", noise(2, 100), unit)
    with pytest.warns(InputWarning, match=warning):
        np.testing.assert_allclose(read(write_edf(path, [signal]), Signal(0))[0].ravel(), signal.values(), 1e-6)


@pytest.mark.parametrize(("unit", "limit", "scale"), [("mV", 500, 1e3), ("uV", 0.0005, 1)])
def test_an_implausible_amplitude_is_told_and_not_rescaled(path, unit, limit, scale):
    signal = Stored("EEG", noise(2, 100), unit, (-limit, limit))
    with pytest.warns(InputWarning, match="amplitude of 'EEG'.*implausible"):
        np.testing.assert_allclose(read(write_edf(path, [signal]), Signal(0))[0].ravel(), signal.values() * scale, 1e-6)


@pytest.mark.parametrize("reference_rate", [200, 128])
def test_each_electrode_is_converted_by_its_own_unit_before_subtracting(path, reference_rate):
    c4, m1 = Stored("C4", noise(9, 200)), Stored("M1", noise(9, reference_rate, 1), "mV", (0.3, -0.2))
    epochs, valid = read(write_edf(path, [c4, m1]), Signal("C4", "M1", 100))
    expected = resample(c4.values(), 200, 100) - resample(m1.values() * 1e3, reference_rate, 100)
    np.testing.assert_allclose(epochs.ravel(), expected, atol=1e-3)
    assert valid.all()


@pytest.mark.parametrize("simd", _core.simd_paths())
@pytest.mark.parametrize("physical", [(-500, 500), (0.3, -0.1), (1000, 1001)])
def test_constant_and_railed_epochs_are_invalid(path, simd, physical):
    digital = noise(7, 300) // 100
    digital[1] = 5
    digital[2, :150] = 100  # exactly half
    digital[3, 149:] = 100
    digital[4, :80], digital[4, -80:] = -100, 100  # both limits count
    digital[5, :200] = 101  # beyond the limit
    digital[6, :-1] = 5
    write_edf(path, [Stored("x", digital, "mmHg", physical, (-100, 100))])
    with simd_path(simd):
        assert invalid(path, Signal(0, rate=10)) == [1, 3, 4]


def test_a_derivation_needs_a_live_channel_a_difference_and_no_railed_electrode(path):
    c4, m1 = noise(5, 10), noise(5, 10, 1)
    c4[0], m1[1], m1[2], m1[3] = 0, 32767, c4[2], 0
    assert invalid(write_edf(path, [Stored("C4", c4), Stored("M1", m1)]), Signal(0, 1)) == [0, 1, 2]


@pytest.mark.parametrize(("unit", "full"), [("%", 100), ("mV", 100), ("ratio", 1)])
def test_full_saturation_is_a_reading_and_not_a_rail(path, unit, full):
    write_edf(path, [Stored("SpO2", np.array([[255, 255], [0, 0]]), unit, (0, full), (0, 255))])
    assert invalid(path, Signal(0, step=True)) == [1]


@pytest.mark.parametrize(
    ("broken", "warning"),
    [
        (Stored("x", noise(3, 10), physical=(5, 5)), "empty physical range"),
        (Stored("x", noise(3, 10), limits=(0, 0)), "empty digital range"),
        (Stored("x", noise(3, 0)), "0 samples per record"),
    ],
)
def test_an_unusable_signal_leaves_the_file_readable(path, broken, warning):
    write_edf(path, [broken, Stored("good", noise(3, 10))])
    with pytest.warns(InputWarning, match=warning):
        epochs = read_epochs(path, {"x": 4, "derived": Signal("good", "x", 4), "good": 4}, 1)
    assert [valid.sum() for valid in epochs.valid.values()] == [0, 0, 3]
    assert np.array_equal(epochs.signals["x"], np.zeros((3, 4)))

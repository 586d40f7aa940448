import numpy as np
import pytest
import sleepecg

from pysleep.io.derived.beats import BeatIntervals
from pysleep.io.modality import MODALITIES
from pysleep.io.recordings.edf import read_epochs
from tests.io.physiology import ecg_of, heartbeats, true_intervals

EPOCHS, RATE = 8, 256
BEATS = heartbeats(30 * EPOCHS)


@pytest.fixture
def ecg():
    return ecg_of(BEATS, 30 * EPOCHS, RATE)


def intervals(ecg, rate=RATE, valid=None):
    epochs = ecg.astype(np.float32).reshape(-1, 30 * rate)
    return BeatIntervals(rate, 4, MODALITIES["ibi"].readings).push(
        epochs, np.ones(len(epochs), bool) if valid is None else valid
    )


def assert_true_to(beats, found, valid):
    # An epoch's last second holds the latest interval, because the next beat is still to come.
    error = abs(found - true_intervals(beats, len(found)))[valid]
    assert np.median(error) < 1
    assert error[:, 10:-8].max() < 4
    assert error.max() < 80


@pytest.mark.parametrize("rate", [64, 100, 125, 200, 256, 500, 1024])
@pytest.mark.parametrize("mean", [0.4, 0.9, 1.6])
def test_intervals_are_true_at_any_sampling_and_heart_rate(rate, mean):
    beats = heartbeats(120, mean)
    found, valid = intervals(ecg_of(beats, 120, rate), rate)
    assert valid.all()
    error = abs(found - true_intervals(beats, 4))[:, 12:-10]
    assert np.median(error) < 1.5
    assert error.max() < 5


@pytest.mark.parametrize("gain", [-1, 1e-6, -300])
def test_polarity_and_gain_change_nothing(ecg, gain):
    found, valid = intervals(gain * ecg)
    assert valid.all()
    np.testing.assert_allclose(found, intervals(ecg)[0], atol=0.05)


def test_electrodes_swapped_in_the_night_cost_no_later_epoch(ecg):
    ecg[100 * RATE :] *= -1
    found, valid = intervals(ecg)
    assert valid[4:].all()
    assert_true_to(BEATS, found, np.arange(EPOCHS) >= 4)


@pytest.mark.parametrize("second", [0.5, 40, 57, 59])
def test_a_huge_artefact_costs_its_own_epoch_only(ecg, second):
    ecg[int(second * RATE) : int((second + 0.2) * RATE)] += 1e6
    found, valid = intervals(ecg)
    np.testing.assert_array_equal(valid, np.arange(EPOCHS) != second // 30)
    assert_true_to(BEATS, found, valid)


def test_mains_hum_as_large_as_the_beats_is_ignored(ecg):
    found, valid = intervals(ecg + 1000 * np.sin(2 * np.pi * 50 * np.arange(len(ecg)) / RATE))
    assert valid.all()
    assert_true_to(BEATS, found, valid)


@pytest.mark.parametrize("seconds", [5, 30])
@pytest.mark.parametrize("noise", [0, 15, 1000])
def test_a_stretch_without_beats_is_invalid_and_not_interpolated(ecg, noise, seconds):
    ecg[(90 - seconds) * RATE : 90 * RATE] = np.random.default_rng(0).normal(0, noise, seconds * RATE)
    found, valid = intervals(ecg)
    np.testing.assert_array_equal(valid, np.arange(EPOCHS) != 2)
    assert not found[2].any()
    assert_true_to(BEATS, found, valid)


def test_no_interval_spans_an_invalid_epoch(ecg):
    given = np.arange(EPOCHS) != 3
    found, valid = intervals(ecg, valid=given)
    np.testing.assert_array_equal(valid, given)
    assert_true_to(BEATS, found, valid)


@pytest.mark.parametrize("kind", ["white", "brown", "hum", "breathing"])
def test_what_is_no_ecg_gives_no_intervals(kind):
    time = np.arange(600 * RATE) / RATE
    white = np.random.default_rng(0).normal(size=len(time))
    signals = {"white": white, "brown": white.cumsum(), "hum": np.sin(314.16 * time), "breathing": np.sin(1.5 * time)}
    assert not intervals(signals[kind])[1].any()


@pytest.mark.parametrize(("delay", "width", "height"), [(0.27, 0.04, 700), (-0.16, 0.015, 250)])
def test_tall_t_and_p_waves_are_no_beats(ecg, delay, width, height):
    time = np.arange(len(ecg)) / RATE
    for beat in BEATS:
        ecg += height * np.exp(-0.5 * ((time - beat - delay) / width) ** 2)
    found, valid = intervals(ecg)
    assert valid.all()
    assert_true_to(BEATS, found, valid)


def test_a_real_ecgs_wide_ectopic_beats_are_counted():
    """MIT-BIH record 208, which comes with sleepecg. Its last minute has a pulse of about 100, and no pause."""
    found, valid = intervals(*sleepecg.get_toy_ecg())
    assert valid[[2, 4, 5, 8, 9]].all()
    assert 400 < found[[5, 8, 9]].min() < found[[5, 8, 9]].max() < 900


def test_a_real_sleep_ecg_agrees_with_sleepecg_on_the_whole_recording(real_data):
    ecg = read_epochs(real_data / "formats" / "rsleep" / "subject1.edf", {"ECG": 200}).signals["ECG"].ravel()
    found, valid = intervals(ecg, 200)
    assert valid.all()
    assert abs(found - true_intervals(sleepecg.detect_heartbeats(ecg, 200) / 200, 4))[:, :-8].max() < 10

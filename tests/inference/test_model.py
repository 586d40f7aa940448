import datetime

import mne
import numpy as np
import pandas as pd
import pytest

import pysleep
from pysleep import InputError, InputWarning
from pysleep.hypnogram.classes import CLASS_SETS
from pysleep.models.heads import Output, Task
from tests.inference.examples import APNEA, EPOCHS, PER_NIGHT, STAGING, make_signals, model_of
from tests.io.physiology import brainwaves, breathing, write_edf


def eeg_file(path, samples, rate=100):
    return write_edf(path, {"C4-M1": (samples, rate, "uV", (-500, 500))})


def flattened(signals, first, last, labels):
    for label in labels:
        samples, rate = signals[label][:2]
        samples[first * 30 * rate : last * 30 * rate] = 0
    return signals


def test_predict_gives_a_hypnogram_that_reads_back(stager, tmp_path):
    path = write_edf(tmp_path / "night.edf", make_signals(4), starttime=datetime.time(22, 41, 7))
    hypnogram = stager.predict(path)
    assert hypnogram.probabilities.shape == (4, 5)
    np.testing.assert_allclose(hypnogram.probabilities.sum(1), 1, atol=1e-5)
    assert hypnogram.stages.tolist() == hypnogram.probabilities.argmax(1).tolist()
    assert hypnogram.start_time == datetime.time(22, 41, 7)
    assert pysleep.read_hypnogram(hypnogram.save(tmp_path / "a.tsv")).stages.tolist() == hypnogram.stages.tolist()


@pytest.mark.parametrize("classes", CLASS_SETS[1:])
def test_merged_stages_keep_their_names(night, classes):
    assert model_of("omnisleep", Task("stage", (Output("stage", classes),))).predict(night.path).classes == classes


def test_embeddings_are_the_mean_of_the_modalities_or_lie_side_by_side(recipe, night):
    model = model_of(recipe, None)
    width = model.network.feature_width
    for per, shape in (("epoch", (EPOCHS, width)), ("night", (width,))):
        eeg, eog = (model.embed(night.path, per, name) for name in ("eeg", "eog"))
        assert (eeg.shape, eeg.dtype) == (shape, np.float32)
        np.testing.assert_allclose(model.embed(night.path, per, "CNS"), (eeg + eog) / 2, atol=1e-5)
        side_by_side = np.concatenate([eeg, eog, np.full_like(eeg, np.nan)], -1)  # the night has no EMG
        np.testing.assert_allclose(model.embed(night.path, per, "CNS", fusion="concat"), side_by_side, atol=1e-5)


@pytest.mark.parametrize("epochs", [1, 2, 17, 33, 129])
def test_any_length(stager, tmp_path, epochs):
    path = eeg_file(tmp_path / "a.edf", 30 * brainwaves(np.random.default_rng(0), epochs * 30 + 12, 100))
    for lookahead in (None, 4):
        assert np.isfinite(stager.predict(path, lookahead=lookahead).probabilities).sum() == 5 * epochs
    assert np.isfinite(stager.embed(path, per="night")).all()


def test_a_week(stager, tmp_path):
    belt = breathing(7 * 86400, 4) + np.random.default_rng(0).normal(0, 0.1, 7 * 86400 * 4)
    path = write_edf(tmp_path / "week.edf", {"Thorax": (belt, 4, "", (-9, 9))}, data_record_duration=30)
    hypnogram = stager.predict(path, "resp")
    assert len(hypnogram) == 7 * 2880
    assert (hypnogram.stages >= 0).all()


def test_less_than_an_epoch_is_refused(any_stager, tmp_path):
    with pytest.raises(InputError, match=r"short\.edf lasts 29 s"):
        any_stager.predict(eeg_file(tmp_path / "short.edf", np.sin(np.arange(2900))))


def test_epochs_with_no_usable_signal_are_unscored(stager, tmp_path):
    signals = make_signals(8)
    flattened(flattened(signals, 2, 5, signals), 6, 7, ["C4-M1"])
    path = write_edf(tmp_path / "flat.edf", signals)
    unusable = [False, False, True, True, True, False, False, False]
    assert (stager.predict(path).stages < 0).tolist() == unusable
    assert np.isnan(stager.embed(path)).any(1).tolist() == np.isnan(stager.embed(path)).all(1).tolist() == unusable
    assert np.flatnonzero(stager.predict(path, "eeg").stages < 0).tolist() == [2, 3, 4, 6]


def test_a_flat_line_gives_no_prediction_of_any_kind(recipe, tmp_path):
    path = eeg_file(tmp_path / "flat.edf", np.zeros(10 * 3000))
    for task in (STAGING, APNEA, PER_NIGHT):
        with pytest.raises(InputError, match="no usable epoch"):
            model_of(recipe, task).predict(path)
    with pytest.raises(InputError, match="no usable epoch"):
        model_of(recipe).embed(path, per="night")


@pytest.mark.parametrize("lookahead", [None, 0])
@pytest.mark.parametrize(("factor", "unit"), [(2, "uV"), (3.7, "uV"), (0.001, "mV")])
def test_gain_and_unit_change_next_to_nothing(stager, night, tmp_path, factor, unit, lookahead):
    signals = make_signals()
    for label in ("C4-M1", "ECG"):
        samples, rate, _, (low, high) = signals[label]
        signals[label] = (samples * factor, rate, unit, (low * factor, high * factor))
    scaled = stager.predict(write_edf(tmp_path / "scaled.edf", signals), lookahead=lookahead)
    np.testing.assert_allclose(
        scaled.probabilities, stager.predict(night.path, None, lookahead).probabilities, atol=1e-3
    )


def test_a_subset_of_modalities_equals_a_file_with_only_those(stager, night, tmp_path):
    only_eeg = stager.predict(write_edf(tmp_path / "eeg.edf", {"C4-M1": make_signals()["C4-M1"]})).probabilities
    np.testing.assert_array_equal(stager.predict(night.path, modalities=["EEG"]).probabilities, only_eeg)
    assert np.abs(stager.predict(night.path).probabilities - only_eeg).max() > 0.01


def test_a_raw_and_a_scanned_row_equal_the_path(any_stager, night):
    expected = any_stager.predict(night.path).probabilities
    nights = pysleep.scan(night.path)
    for row in (nights, nights.iloc[0], next(nights.itertuples()), str(night.path)):
        np.testing.assert_array_equal(any_stager.predict(row).probabilities, expected)
    raw = mne.io.read_raw_edf(night.path, include=["C4-M1"], verbose="error")
    from_path = any_stager.predict(night.path, "eeg").probabilities
    np.testing.assert_allclose(any_stager.predict(raw).probabilities, from_path, atol=1e-4)
    with pytest.raises(InputError, match="the table has 2"):
        any_stager.predict(pd.concat([nights, nights]))


def test_channel_choices_come_from_the_row_unless_given(any_stager, night):
    def eeg_from(source, **settings):
        return any_stager.embed(source, modalities="eeg", **settings)

    row = pysleep.scan(night.path, channels={"eeg": "E1-M2"}).iloc[0]
    assert not np.allclose(eeg_from(row), eeg_from(night.path))
    np.testing.assert_array_equal(eeg_from(row), eeg_from(night.path, channels={"eeg": "E1-M2"}))
    np.testing.assert_array_equal(eeg_from(row, channels={"EEG": "C4-M1"}), eeg_from(night.path))


def test_an_event_head_gives_a_row_per_epoch(recipe, night):
    events = model_of(recipe, APNEA).predict(night.path)
    assert events.columns.tolist() == ["onset", "duration", "event", "probability", "detected", "modalities"]
    assert events["onset"].tolist() == list(range(0, 30 * EPOCHS, 30))
    assert events["detected"].tolist() == (events["probability"] > 0.5).tolist()


def test_a_per_night_head_gives_a_series(recipe, night):
    model = model_of(recipe, PER_NIGHT)
    result = model.predict(night.path)
    assert result.index.tolist() == ["osa", "osa_probability_no", "osa_probability_yes", "age"]
    assert result["osa"] == ("yes" if result["osa_probability_yes"] > 0.5 else "no")
    assert np.isfinite(result["age"])
    with pytest.raises(InputError, match="once for a whole night"):
        model.stream(night.rates)


def test_a_head_uses_only_the_modalities_it_was_fitted_on(night):
    model = model_of("omnisleep", modalities=("ecg",))
    np.testing.assert_array_equal(
        model.predict(night.path).probabilities, model.predict(night.path, "ANS").probabilities
    )
    for modalities in (["eeg", "ecg"], "CNS"):
        with pytest.raises(InputError, match="fitted on ecg, and not on eeg"):
            model.predict(night.path, modalities)


def test_a_modality_that_was_asked_for_and_is_absent_is_told(any_stager, night):
    with pytest.warns(InputWarning, match="has no usable emg, so the result is from eeg alone"):
        any_stager.predict(night.path, ["eeg", "emg"])
    with pytest.raises(InputError, match=r"night\.edf: found none of emg among C4-M1, E1-M2"):
        any_stager.predict(night.path, "emg")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lookahead": -1}, "lookahead=-1"),
        ({"lookahead": 1.0}, "lookahead=1.0"),
        ({"lookahead": 16}, "from 0 to 15"),
        ({"modalities": "ppg"}, "no modality 'ppg'"),
        ({"modalities": []}, "no modality"),
        ({"channels": {"eeg": "Fz"}}, "no such channel"),
    ],
)
def test_bad_settings_are_named(any_stager, night, settings, message):
    with pytest.raises(InputError, match=message):
        any_stager.predict(night.path, **settings)


def test_a_model_with_no_head_only_embeds(night):
    model = model_of("omnisleep", None)
    with pytest.raises(InputError, match="no head"):
        model.predict(night.path)
    with pytest.raises(InputError, match="per='hour'"):
        model.embed(night.path, per="hour")

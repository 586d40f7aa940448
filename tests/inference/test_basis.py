"""A result says what it rests on, and is withheld or flagged where that is too little."""

import warnings

import numpy as np
import pytest

import pysleep
from pysleep import InputError, InputWarning, LostSignalWarning, UnfamiliarWarning
from pysleep.recipes import configure
from tests.inference.examples import APNEA, EPOCHS, PER_NIGHT, STAGING, make_signals, model_of, play
from tests.io.physiology import brainwaves, write_edf

pytestmark = pytest.mark.filterwarnings("error")
THREE = ("eeg", "ecg", "spo2")


def arrays(signals):
    return pysleep.from_arrays({label: (samples, rate) for label, (samples, rate, *_) in signals.items()})


def spoiled(label, first):
    """From that epoch on, the oximeter sticks or the channel is noise."""
    signals = make_signals()
    samples, rate, *_ = signals[label]
    rest = samples[first * 30 * rate :]
    rest[:] = 97 if label == "SpO2" else np.random.default_rng(0).normal(0, 200, len(rest))
    return signals


def test_a_whole_night_gives_no_warning_and_nor_does_a_signal_that_was_left_out():
    model = model_of("hybrid", modalities=THREE)
    assert model.predict(arrays(make_signals())).attrs == {"usable": dict.fromkeys(THREE, 1), "unfamiliar": []}
    model.predict(arrays(spoiled("C4-M1", 0)), "ANS")
    model.predict(arrays(make_signals()), channels={"eeg": None})


def test_a_noisy_lead_is_left_out_where_it_is_noisy(tmp_path):
    model, path = model_of("hybrid", modalities=THREE), write_edf(tmp_path / "a.edf", spoiled("C4-M1", 5))
    with pytest.warns(LostSignalWarning, match="usable eeg in 25% of its epochs"):
        result, table = model.predict(path), pysleep.score_files(model, path, tmp_path)
    assert result.modalities == ["eeg+ecg+spo2"] * 5 + ["ecg+spo2"] * 15
    assert result[4:6].to_frame()["modalities"].tolist() == ["eeg+ecg+spo2", "ecg+spo2"]
    np.testing.assert_allclose(result.probabilities[5:], model.predict(path, "ANS").probabilities[5:], atol=1e-5)
    assert table[["usable_eeg", "usable_spo2"]].to_numpy().tolist() == [[0.25, 1]]
    np.testing.assert_array_equal(pysleep.read_hypnogram(table["output"][0]).stages, result.stages)


@pytest.mark.parametrize("task", [APNEA, PER_NIGHT])
def test_a_stuck_oximeter_gives_the_answer_from_the_other_signals_and_says_so(task):
    model, night = model_of("hybrid", task, modalities=THREE), arrays(spoiled("SpO2", 0))
    with pytest.warns(LostSignalWarning, match="no usable spo2, so the result is from eeg, ecg alone"):
        result = model.predict(night)
    assert result.equals(model.predict(night, ["eeg", "ecg"]))


@pytest.mark.parametrize("task", [STAGING, PER_NIGHT])
def test_a_night_with_nothing_usable_is_a_failure(task):
    model, night = model_of("hybrid", task), arrays(spoiled("C4-M1", 0))
    for verb in (model.predict, model.embed):
        with pytest.raises(InputError, match="no usable epoch of eeg"):
            verb(night, modalities="eeg")


def test_an_answer_for_a_night_needs_enough_signal():
    model, night = model_of("hybrid", PER_NIGHT, modalities=THREE), arrays(spoiled("C4-M1", 4))
    with pytest.raises(InputError, match="has 2 minutes of usable signal, and an answer for a night needs 5"):
        model.predict(night, "eeg")
    with pytest.warns(LostSignalWarning):
        assert model.predict(night).equals(model.predict(night, "ANS"))


def test_a_stream_tells_of_a_signal_that_it_lacks_or_loses():
    model, signals = model_of("hybrid", modalities=THREE), spoiled("C4-M1", 5)
    del signals["SpO2"]
    with pytest.warns(LostSignalWarning) as caught:
        stream = model.stream({label: rate for label, (_, rate, *_) in signals.items()})
        epochs = play(stream, [{label: samples for label, (samples, *_) in signals.items()}])
    assert [str(each.message) for each in caught] == [
        "The stream has no spo2, so the result is from eeg, ecg alone.",
        "The stream has had no usable eeg since epoch 5.",
    ]
    assert [epoch.modalities for epoch in epochs] == [("eeg", "ecg")] * 5 + [("ecg",)] * (EPOCHS - 5)


def test_a_head_remembers_what_it_was_fitted_on_and_flags_what_is_far_from_it(tmp_path):
    nights = pysleep.scan(pysleep.simulate(tmp_path / "psg", people=5, hours=2, sites=1))
    recipe, config = configure("omnisleep", "tiny", {})
    with warnings.catch_warnings(action="ignore"):  # of stages that so few hours lack
        model = pysleep.Model(recipe.untrained(config, "eeg"))
        report = pysleep.probe(model, nights[:4], test=nights[4:], baselines=False)
    report.model.save(tmp_path / "stager")
    stager = pysleep.load(tmp_path / "stager")
    assert stager.provenance == report.model.provenance
    assert (stager.provenance.channels, stager.provenance.epochs) == ({"eeg": ["C4-M1"]}, 240)
    assert stager.provenance.score["kappa"] == report.metrics["kappa"]
    assert stager.predict(nights.iloc[4]).attrs["unfamiliar"] == []

    smoothed = np.convolve(brainwaves(np.random.default_rng(0), 600, 100), np.hanning(25), "same")
    with pytest.warns(UnfamiliarWarning, match=r"fitted on \(eeg: C4-M1\) in eeg"):
        assert stager.predict(pysleep.from_arrays({"EEG": (smoothed, 100)})).attrs["unfamiliar"] == ["eeg"]


def test_few_real_people_of_the_training_cohort_are_unfamiliar(real_data):
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # the nights have gaps
        nights = pysleep.scan(real_data / "cohorts/ucddb")
        whole = nights["subject"].isin(["018", "022"])
        model = pysleep.pretrain(nights, size="tiny", steps=20, validations=1)
        stager = pysleep.probe(model, nights[whole], test=nights[~whole][:1], baselines=False).model
        assert sum(bool(stager.predict(row).attrs["unfamiliar"]) for row in nights[~whole].itertuples()) <= 4

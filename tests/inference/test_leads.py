import numpy as np
import pytest

import pysleep
from pysleep.recipes import RECIPES
from tests.inference.examples import EPOCHS, assert_same, model_of, play, probabilities

RATE = 100
UNFILTERED = {"band": (None, None)}  # a filter starts afresh after a gap, so its leads would not be exactly alike
BOTH = {"eeg": ["C4-M1", "F4-M1"]}


@pytest.fixture
def leads():
    rng = np.random.default_rng(0)
    return {label: rng.normal(0, 20, (EPOCHS, 30 * RATE)).cumsum(1) for label in BOTH["eeg"]}


def arrays(leads):
    return pysleep.from_arrays({label: (samples.ravel(), RATE) for label, samples in leads.items()})


def test_one_lead_is_the_default_and_several_are_joined(stager, leads):
    first, second, both = (stager.embed(arrays(leads), channels={"eeg": at}) for at in ("C4-M1", "F4-M1", "all"))
    np.testing.assert_array_equal(stager.embed(arrays(leads)), first)
    np.testing.assert_allclose(stager.embed(arrays(leads), channels={"eeg": ["F4-M1", "C4-M1"]}), both, atol=1e-4)
    assert min(abs(both - first).max(), abs(both - second).max()) > 0.01
    leads["C4-M1"][:] = 0
    np.testing.assert_allclose(stager.embed(arrays(leads), channels=BOTH), second, atol=1e-4)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_lead_takes_over_where_another_fails(recipe, leads):
    stager = model_of(recipe, inputs=(pysleep.Modality("eeg", **UNFILTERED),))
    leads["C4-M1"] /= leads["C4-M1"].std(1, keepdims=True)  # so that any part of it has the same typical spread
    whole = leads["C4-M1"].copy()
    leads["F4-M1"] = whole.copy()
    leads["C4-M1"][5:12], leads["F4-M1"][11:15], whole[11] = 0, np.nan, np.nan
    expected = stager.predict(arrays({"C4-M1": whole}))
    result = stager.predict(arrays(leads), channels=BOTH)
    assert np.flatnonzero(result.stages < 0).tolist() == [11]
    np.testing.assert_allclose(result.probabilities, expected.probabilities, atol=1e-3)


def test_a_stream_goes_on_with_the_lead_that_still_sends(stager, leads):
    pushes = [{at: x[epoch] for at, x in leads.items() if at == "F4-M1" or epoch < 8} for epoch in range(EPOCHS)]
    with pytest.warns(pysleep.InputWarning, match="No samples of C4-M1"):
        epochs = play(stager.stream(dict.fromkeys(leads, RATE), 1, channels=BOTH), pushes)
    leads["C4-M1"][8:] = np.nan
    assert np.isfinite(probabilities(epochs)).all()
    assert_same(epochs, stager.predict(arrays(leads), lookahead=1, channels=BOTH))


def test_beds_of_one_ward_may_have_different_numbers_of_leads(any_stager, leads):
    ward, samples = any_stager.ward(), {label: x.ravel() for label, x in leads.items()}
    choices = {"one": None, "two": BOTH}
    for bed, channels in choices.items():
        ward.admit(bed, dict.fromkeys(leads, RATE), channels=channels)
    scored = ward.push(dict.fromkeys(choices, samples))
    for bed, channels in choices.items():
        assert_same(scored[bed] + ward.flush(bed), any_stager.predict(arrays(leads), lookahead=0, channels=channels))


def test_training_reads_every_lead_that_scan_chose(leads):
    leads["C4-M1"][:] = 0
    nights = pysleep.scan(arrays(leads), channels={"eeg": "all"})
    assert nights["eeg"][0] == "C4-M1, F4-M1"
    short = {"size": "tiny", "steps": 2, "batch_size": 2, "window": 4, "validations": 1, "device": "cpu"}
    several, alone = (pysleep.pretrain(each, **short) for each in (nights, nights.assign(eeg="F4-M1")))
    np.testing.assert_array_equal(several.embed(arrays(leads)), alone.embed(arrays(leads)))
    assert np.isfinite(several.embed(nights)).all()


def test_one_part_of_a_modality_can_have_a_spare_lead(leads):
    resp = pysleep.Modality("resp", parts=["airflow", "thorax"], **UNFILTERED)
    model, channels = model_of("omnisleep", inputs=(resp,)), {"airflow": ["Flow", "Spare"]}
    flow, belt = (x / x.std(1, keepdims=True) for x in leads.values())
    expected = model.predict(arrays({"Flow": flow, "Thorax": belt}), lookahead=0)
    failing = {"Flow": flow.copy(), "Spare": flow.copy(), "Thorax": belt}
    failing["Flow"][12:], failing["Spare"][:9] = np.nan, np.nan
    offline = model.predict(arrays(failing), lookahead=0, channels=channels)
    np.testing.assert_allclose(offline.probabilities, expected.probabilities, atol=0.01)
    pushes = [{label: x[epoch] for label, x in failing.items()} for epoch in range(EPOCHS)]
    assert_same(play(model.stream(dict.fromkeys(failing, RATE), channels=channels), pushes), offline)

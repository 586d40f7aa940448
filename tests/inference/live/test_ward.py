import numpy as np
import pytest

from pysleep import InputError
from tests.inference.examples import Night, assert_same, make_signals, play, probabilities


def test_each_bed_gets_what_it_would_alone(stager, night, tmp_path):
    """Beds differ in their sensors and their pace, and one is admitted late into a bed that another has left."""
    other = Night(tmp_path / "other.edf", {"C4-M1": make_signals(seed=1)["C4-M1"]})
    ward = stager.ward(lookahead=2)
    ward.admit("quick", other.rates)
    ward.admit("slow", other.rates)
    scored = {"quick": [], "slow": [], "late": []}

    def push(chunks):
        for name, epochs in ward.push(chunks).items():
            scored[name] += epochs

    for at in range(3):
        push({"quick": other.between(200 * at, 200 * at + 200), "slow": other.between(50 * at, 50 * at + 50)})
    scored["quick"] += ward.flush("quick")
    ward.admit("late", night.rates)
    for at in range(3):
        push({"late": night.between(200 * at, 200 * at + 200), "slow": other.between(150 * at + 150, 150 * at + 300)})
    for name in ward.beds:
        scored[name] += ward.flush(name)

    for name, source in (("quick", other), ("slow", other), ("late", night)):
        assert_same(scored[name], stager.predict(source.path, lookahead=2))


def test_beds_advance_in_one_batch(stager, night):
    ward, batches = stager.ward(modalities="eeg"), []
    for bed in range(12):
        ward.admit(bed, night.rates)
    with stager.network.encoders["eeg"].register_forward_hook(lambda _, given, out: batches.append(len(out))):
        ward.feed({bed: night.between(31 * bed, 31 * bed + 31) for bed in ward.beds})
        assert batches == []
        assert [len(epochs) for epochs in ward.step().values()] == [1] * 12
    assert batches == [12]


def test_one_bad_chunk_leaves_every_bed_as_it_was(any_stager, night):
    ward = any_stager.ward()
    for bed in "ab":
        ward.admit(bed, night.rates)
    for chunks, message in (({"b": {"Fz": [0]}}, "no channel 'Fz'"), ({"c": {}}, "no bed 'c'")):
        with pytest.raises(InputError, match=message):
            ward.push({"a": night.samples} | chunks)
    with pytest.raises(InputError, match="in use"):
        ward.admit("a", night.rates)
    assert ward.flush("a") == []


def test_bf16_is_close_to_fp32(stager, night):
    ward, chunks = stager.ward(precision="bf16"), night.between(0, 90)
    ward.admit(0, night.rates)
    epochs = ward.push({0: chunks})[0] + ward.flush(0)
    error = np.abs(probabilities(epochs) - probabilities(play(stager.stream(night.rates), [chunks]))).max()
    assert 0 < error < 0.05

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from pysleep import Channel, InputError, Modality, from_arrays
from pysleep.io.modality import MODALITIES, as_modalities
from pysleep.io.signals import SignalStream, read_signals

PULSE = Modality("pulse", kind="ppg", rate=32)
MOTION = Modality("motion", labels=["AccX", "AccY", "AccZ"], rate=8)
SECONDS = 120


def noise(rate, seed=0):
    return np.random.default_rng(seed).normal(0, 20, SECONDS * rate), rate


def test_what_is_left_out_comes_from_the_built_in_modality_of_that_kind():
    assert (PULSE.system, PULSE.fast, PULSE.scale) == ("ans", False, "local")
    assert Modality("oxygen", kind="spo2", rate=1).readings == MODALITIES["spo2"].readings
    assert Modality("chin", kind="emg_chin").system == "cns"
    assert Modality("resp", rate=4) == replace(MODALITIES["resp"], rate=4.0)
    assert Modality("ear", labels="L1 - R1", rate=128).fast


@pytest.mark.parametrize("modality", [*MODALITIES.values(), MOTION, replace(PULSE, rate=np.int64(8), band=[0.5, None])])
def test_a_description_survives_json(modality):
    assert Modality(**json.loads(json.dumps(asdict(modality)))) == modality


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "My Pulse", "kind": "ppg"}, "cannot be called 'My Pulse'"),
        ({"name": "ans", "kind": "ppg"}, "cannot be called 'ans'"),
        ({"name": "x"}, "exactly one of"),
        ({"name": "x", "kind": "ppg", "labels": "P"}, "exactly one of"),
        ({"name": "x", "kind": "motion"}, "labels="),
        ({"name": "x", "labels": ["A", "A"], "rate": 1}, "different names"),
        ({"name": "x", "labels": "A"}, "rate=None"),
        ({"name": "x", "labels": "A", "rate": "8"}, "rate='8'"),
        ({"name": "x", "labels": "A", "rate": 8, "band": (4, 9)}, "half the rate"),
        ({"name": "x", "labels": "A", "rate": 8, "scale": (1, 0)}, "width above 0"),
        ({"name": "x", "labels": "A", "rate": 8, "readings": (2, 1)}, "readings="),
        ({"name": "x", "labels": "A", "rate": 8, "system": "heart"}, "'cns' or 'ans'"),
        ({"name": "x", "kind": "eeg", "quality": "good"}, "one of brain"),
        ({"name": "eeg", "labels": "Ear", "rate": 100}, "channels="),
    ],
)
def test_a_bad_description_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        Modality(**arguments)


def test_two_modalities_cannot_share_a_name():
    with pytest.raises(InputError, match="called thorax"):
        as_modalities(["thorax", Modality("effort", parts=["thorax", "abdomen"])])


def test_channels_are_found_by_kind_and_by_label_and_can_be_named():
    signals = {"Pleth": noise(32), "accx": noise(8, 1), "AccZ": noise(8, 2), "Spare": noise(8, 3), "Ear": noise(32, 4)}

    def read(**channels):
        found = read_signals(from_arrays(signals), [replace(PULSE, band=(None, None)), MOTION], channels).signals
        sources = {label: np.float32(samples) for label, (samples, _) in signals.items()}
        return {name: next(at for at in sources if np.array_equal(x.ravel(), sources[at])) for name, x in found.items()}

    assert read() == {"pulse": "Pleth", "motion_1": "accx", "motion_3": "AccZ"}
    assert read(pulse="Ear", motion=[None, "Spare", None]) == {"pulse": "Ear", "motion_2": "Spare"}
    assert read(ppg=["Ear", "Pleth"], motion=None) == {"pulse": "Ear", "pulse#2": "Pleth"}
    assert read(pulse=None, motion=None) == {}
    with pytest.raises(InputError, match="in place of each of AccX, AccY, AccZ"):
        read(motion="Spare")


def test_a_modality_has_its_own_filter_scale_and_dropouts_in_files_and_streams():
    seconds = np.arange(SECONDS * 32) / 32
    heart_rate = np.full(SECONDS, 60.0)
    heart_rate[[10, *range(40, 50)]] = 0
    signals = {"Pleth": (np.sin(2 * np.pi * 2 * seconds) + 50 + seconds, 32), "HR": (heart_rate, 1)}
    modalities = [replace(PULSE, band=(0.5, None)), Modality("hr", labels="HR", rate=1, readings=(20, 250))]
    modalities.append(Modality("steady", labels="HR", rate=1, scale=(70, 15)))
    read = read_signals(from_arrays(signals), modalities)
    assert abs(read.signals["pulse"][1:]).max() == pytest.approx(1, abs=0.03)
    assert read.valid["hr"].tolist() == [True, False, True, True]
    assert (read.signals["hr"][0] == 60).all()
    assert read.valid["steady"].all()

    stream = SignalStream([Channel(label, rate) for label, (_, rate) in signals.items()], modalities)
    pushed = stream.push({label: samples for label, (samples, _) in signals.items()})
    for name, (epochs, valid) in pushed.items():
        np.testing.assert_array_equal(valid, read.valid[name])
        np.testing.assert_array_equal(epochs[valid], read.signals[name][valid])


def test_leads_that_are_all_dead_give_way_to_the_next_source():
    flat = np.zeros(SECONDS * 10), 10
    night = from_arrays({"Abdomen": flat, "Abdo 2": flat, "Thorax": noise(10)})
    read = read_signals(night, {"belt": 10}, {"abdomen": "all"})
    assert {name: valid.all() for name, valid in read.valid.items()} == {"belt": True}

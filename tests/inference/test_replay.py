import json

import numpy as np
import pytest

from pysleep import InputError, InputWarning
from pysleep.inference import replay as module
from pysleep.inference.replay import replay
from tests.inference.examples import make_signals
from tests.io.physiology import write_edf


def assert_replays_as_predicted(model, path, **settings):
    lines = [json.loads(json.dumps(epoch, allow_nan=False)) for epoch in replay(model, path, lookahead=1, **settings)]
    hypnogram = model.predict(path, lookahead=1)
    assert [line["onset"] for line in lines] == list(range(0, 30 * len(hypnogram), 30))
    assert [line["stage"] for line in lines] == [(*hypnogram.classes, None)[stage] for stage in hypnogram.stages]
    shares = [list(line["probabilities"].values()) if line["stage"] else [np.nan] * 5 for line in lines]
    np.testing.assert_allclose(shares, hypnogram.probabilities, atol=1e-4)


def test_a_replay_equals_predict(stager, tmp_path):
    signals = make_signals(22)
    samples, rate, _, _ = signals["ECG"]
    samples[200 * 40 : 200 * 100] = 5000  # at the amplifier's limit
    signals["ECG"] = (samples / 1000, rate, "mV", (-5, 5))
    signals["SpO2"][0][[200, 201]] = 0  # the oximeter's lower limit, and too brief to spoil the epoch
    signals["C3-M2"] = signals["C4-M1"]
    signals["C4-M1"] = (np.zeros(660 * 256), 256, "uV", (-1000, 1000))  # dead, so passed over
    assert_replays_as_predicted(stager, write_edf(tmp_path / "night.edf", signals))


def test_a_real_night_with_gaps_replays_as_predicted(any_stager, real_data):
    with pytest.warns(InputWarning, match="gap"):
        assert_replays_as_predicted(any_stager, real_data / "cohorts/ucddb/ucddb022.edf")


def test_speed_paces_the_replay(any_stager, tmp_path, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    clock, path = Clock(), write_edf(tmp_path / "night.edf", {"C4-M1": make_signals(3)["C4-M1"]})
    monkeypatch.setattr(module, "time", clock)
    assert [clock.now for _ in replay(any_stager, path, speed=10)] == pytest.approx([3.1, 6.1, 9])
    assert_replays_as_predicted(any_stager, path, speed=10)
    with pytest.raises(InputError, match="speed=0"):
        next(replay(any_stager, path, speed=0))

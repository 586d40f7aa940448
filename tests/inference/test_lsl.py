"""LSL multicasts and binds every interface, so the one test that opens a stream runs in a network namespace."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from pysleep import InputError, InputWarning
from pysleep.inference.lsl import Sender, read_lsl
from tests.inference.examples import assert_same, play
from tests.io.physiology import brainwaves

ISOLATED = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_time_stamps_keep_two_senders_on_one_grid(any_stager, night):
    """The ECG starts late, later falls silent for longer than the stream waits, and every stamp jitters."""
    rates, rng = {"C4-M1": 256, "ECG": 200}, np.random.default_rng(0)
    stream, epochs = any_stager.stream(rates), []
    senders = {label: Sender([at], rate) for at, (label, rate) in enumerate(rates.items())}
    expected = {label: night.samples[label].copy() for label in rates}
    expected["ECG"][: 20 * 200] = expected["ECG"][107 * 200 : 113 * 200] = expected["ECG"][200 * 200 : 400 * 200] = (
        np.nan
    )
    with pytest.warns(InputWarning, match="ECG"):
        for start in range(0, 600, 20):
            for label, rate in rates.items():
                at = np.arange(start * rate, (start + 20) * rate)
                at = at[np.isfinite(expected[label][at])]
                resumes = np.diff(at, prepend=-2) > 1
                times = at / rate + np.where(resumes, 0, rng.uniform(-0.3, 0.3, len(at)))
                epochs += senders[label].pass_on(stream, expected[label][at, None], times)
    assert_same(epochs + stream.flush(), play(any_stager.stream(rates), [expected]))


@pytest.mark.parametrize("true_rate", [255, 256.5])
def test_a_clock_that_drifts_loses_no_epoch_and_hides_no_dropout(any_stager, true_rate):
    samples = brainwaves(np.random.default_rng(0), 3605, true_rate)
    times = np.arange(len(samples)) / true_rate
    sent = np.flatnonzero((times < 3010) | (times > 3013))
    stream, sender = any_stager.stream({"C4-M1": 256}), Sender([0], 256)
    pulls = np.array_split(sent, 7000)
    epochs = [epoch for at in pulls for epoch in sender.pass_on(stream, samples[at, None], times[at])]
    assert len(epochs) == 120
    assert [epoch.index for epoch in epochs if epoch.stage < 0] == [100]


def test_without_pylsl_the_extra_is_named(any_stager, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylsl", None)
    with pytest.raises(InputError, match=r"\.\[lsl\]"):
        next(read_lsl(any_stager, "Amp"))


def test_real_streams_equal_predict(any_stager, night):
    if not (find_spec("pylsl") and shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs pylsl, unshare and ip")
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    command = [*ISOLATED, sys.executable, "-m", "tests.inference.lsl_round_trip", str(night.path)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=Path(__file__).parents[2])
    if run.returncode == 77:
        pytest.skip("the namespace has more than loopback")
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert "The streams found in 0.3 s: " in result["absent"]
    assert "carries text" in result["markers"]
    shares = [list(epoch["probabilities"].values()) for epoch in result["epochs"]]
    np.testing.assert_allclose(shares, any_stager.predict(night.path, ["eeg", "ecg"], 1).probabilities, atol=1e-4)

"""Runs interrupted in each format must resume in every later version. Never regenerate the files in saved/.

Each was started on `cohort` with its entry of CALLS, and stopped after step 2. unbroken.json has the losses of the
same calls when nothing stopped them.
"""

import json
import shutil
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest

import pysleep

SAVED = Path(__file__).parent / "saved"
SMALL = {"size": "tiny", "width": 8, "heads": 1, "feed_forward": 8, "projection": 8, "patch_seconds": 0.2}
SMALL |= {"slow_patch_seconds": 2.0, "slow_rate": 4, "window": 4, "batch_size": 2, "steps": 4, "log_every": 1}
SMALL |= {"validations": 1, "dropout": 0.0, "precision": "fp32", "device": "cpu", "progress": False}
CALLS = {
    "omnisleep": SMALL | {"recipe": "omnisleep"},
    "sleep2vec": SMALL | {"recipe": "sleep2vec", "tokenizer": "filter_bank"},
    "continued": {"steps": 4, "batch_size": 2, "device": "cpu", "progress": False},  # from the hybrid model `initial`
}


def cohort(folder):
    """A run knows its cohort by a digest of sums. These are of small whole numbers, so exact on any machine."""
    rng, paths = np.random.RandomState(0), [folder / f"night{number}.edf" for number in range(2)]
    for path in paths:
        signals = []
        for label, rate in (("C4-M1", 128 if folder.name == "sleep2vec" else 100), ("Thorax", 4)):
            half = rng.randint(-9, 10, (8, 15 * rate)) * rng.randint(1, 5, (8, 1))
            samples, limits = np.hstack([half, -half]).ravel().astype(float), (-32768, 32767)
            signals.append(edfio.EdfSignal(samples, rate, label=label, physical_dimension="uV", physical_range=limits))
        edfio.Edf(signals).write(path)
    return pd.DataFrame({"path": paths, "subject": ["a", "b"], "site": "here"})


def call(name, folder, saved, **changes):
    (folder / name).mkdir(exist_ok=True)
    nights = cohort(folder / name)
    if name == "continued":
        nights, changes = nights.assign(thorax="none"), changes | {"init": saved / "initial"}
    return pysleep.pretrain(nights, out=folder / "run", **CALLS[name] | changes)


@pytest.mark.parametrize("run", sorted(path.parent for path in SAVED.glob("*/*/run.json")), ids=lambda path: path.name)
def test_an_interrupted_run_resumes(run, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    with pytest.raises(pysleep.InputError, match="different seed"):
        call(run.name, tmp_path, run.parent, seed=1)
    new_records = []
    model = call(run.name, tmp_path, run.parent, callbacks=new_records.append)
    assert [record["step"] for record in new_records] == [3, 4]
    expected = json.loads((run.parent / "unbroken.json").read_text())[run.name]
    assert [record["loss"] for record in model.log] == pytest.approx(expected, rel=1e-4)
    assert call(run.name, tmp_path, run.parent).log == model.log  # it is now a finished run

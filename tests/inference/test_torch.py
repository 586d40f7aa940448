"""`dataset` and `to_torch`: a model in other people's PyTorch code."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from torch.nn import functional as F
from torch.utils.data import DataLoader, default_collate

import pysleep
from pysleep.recipes import RECIPES, configure
from tests.inference.examples import make_signals, model_of
from tests.io.physiology import write_edf

every_recipe = pytest.mark.parametrize("recipe", RECIPES)
LENGTHS = (40, 11)  # the first is longer than any tiny window


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """A night with two EEG leads and an epoch in which nothing is usable, then one with a single lead and no ECG."""
    folder = tmp_path_factory.mktemp("nights")
    first, second = (make_signals(epochs, seed) for seed, epochs in enumerate(LENGTHS))
    first["F4-M1"] = make_signals(LENGTHS[0], 5)["C4-M1"]
    for samples, rate, _, _ in first.values():
        samples[3 * 30 * rate : 4 * 30 * rate] = 0
    del second["ECG"]
    for number, signals in enumerate((first, second)):
        write_edf(folder / f"p{number}.edf", signals)
        pysleep.Hypnogram(np.arange(LENGTHS[number]) % 6 - 1).save(folder / f"p{number}-hypnogram.tsv")
    return pysleep.scan(folder, channels={"eeg": "all"}).assign(osa=["yes", None], age=[40.5, 61])


def assert_is_embedding(features, expected):
    """The cache holds half precision."""
    np.testing.assert_allclose(features, np.nan_to_num(expected), atol=5e-3)


@every_recipe
@pytest.mark.parametrize("options", [{}, {"per": "night"}, {"fusion": "concat", "modalities": "ANS"}], ids=str)
@torch.no_grad()
def test_to_torch_on_dataset_equals_embed(nights, recipe, options):
    model = model_of(recipe, None)
    module = model.to_torch(**options)
    assert np.isnan(model.embed(nights.iloc[0])[3]).all()
    for (signals, valid, _), (_, row) in zip(DataLoader(model.dataset(nights)), nights.iterrows(), strict=True):
        features = module(signals, valid)
        assert features.shape[-1] == module.dim
        assert_is_embedding(features[0], model.embed(row, **options))


@every_recipe
@pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")  # from within the exporter
def test_the_onnx_export_equals_embed(nights, recipe, tmp_path):
    method, config = configure(recipe, "tiny", {})
    model = pysleep.Model(method.untrained(config, ["eeg", "resp" if recipe == "omnisleep" else "spo2"]))
    signals, valid, _ = default_collate([model.dataset(nights, window=5)[item] for item in (1, 2)])
    names = [*signals, *(f"{name}_valid" for name in valid)]
    free = dict.fromkeys(signals, dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC))
    example, file = {"signals": signals, "valid": valid}, tmp_path / "model.onnx"
    torch.onnx.export(model.to_torch(), f=file, kwargs=example, input_names=names, dynamic_shapes=(free, free))
    session = onnxruntime.InferenceSession(file)
    for (signals, valid, _), (_, row) in zip(DataLoader(model.dataset(nights)), nights.iterrows(), strict=True):
        inputs = dict(zip(names, (x.numpy() for x in (*signals.values(), *valid.values())), strict=True))
        assert_is_embedding(session.run(None, inputs)[0][0], model.embed(row))


def test_windows_cover_each_night_in_order_and_collate(nights):
    model = model_of("hybrid", None)
    whole, windows = model.dataset(nights), model.dataset(nights, window=16)
    assert windows.windows.tolist() == [[0, 0], [0, 16], [0, 32], [1, 0]]
    assert windows.classes == ("W", "N1", "N2", "N3", "REM")
    signals, valid, labels = next(iter(DataLoader(windows, batch_size=4)))
    assert (labels.dtype, signals["eeg"].dtype, signals["eeg#2"].shape) == (torch.int64, torch.float32, (4, 16, 3000))
    assert labels[:3].flatten().tolist() == [*(np.arange(40) % 6 - 1), *[-1] * 8]
    torch.testing.assert_close(signals["eeg"][:3].flatten(0, 1)[:40], whole[0][0]["eeg"])
    assert valid["eeg"].sum(1).tolist() == [15, 16, 8, 11]
    assert not any(valid[name][3].any() or signals[name][3].any() for name in ("ecg", "eeg#2"))


def test_other_targets_and_a_night_that_is_left_out(nights):
    model = model_of("omnisleep", None)
    nights = pd.concat([nights[:1].assign(path="missing.edf", subject="x", osa="no"), nights], ignore_index=True)

    def labels(target):
        with pytest.warns(pysleep.SkippedNightWarning):
            return [item[2].tolist() for item in model.dataset(nights, target)]

    assert labels("osa") == [1, -1]
    assert labels("age") == [40.5, 61]
    assert labels("stage3")[1][:6] == [-1, 0, 1, 1, 1, 2]
    assert labels(None) == [[-1] * length for length in LENGTHS]


@every_recipe
def test_your_own_loss_reaches_the_weights_and_the_signals_but_not_the_model(nights, recipe):
    model = model_of(recipe, None)
    module, before = model.to_torch(modalities="eeg").train(), model.embed(nights.iloc[1])
    signals, valid, labels = next(iter(DataLoader(model.dataset(nights, window=16), batch_size=4)))
    head = torch.nn.Linear(module.dim, 5)
    signals["eeg"].requires_grad_()
    F.cross_entropy(head(module(signals, valid)).mT, labels, ignore_index=-1).backward()
    for tensor in (signals["eeg"], head.weight, *module.network.encoders["eeg"].parameters()):
        assert tensor.grad.isfinite().all()
        assert tensor.grad.any()
    torch.optim.SGD(module.parameters(), 1).step()
    np.testing.assert_array_equal(model.embed(nights.iloc[1]), before)


def test_misuse_is_explained(nights):
    model = model_of("hybrid", None)
    with pytest.raises(pysleep.InputError, match="window=0"):
        model.dataset(nights, window=0)
    with pytest.raises(pysleep.InputError, match=r"must be \(batch, epochs, 3000\)"):
        model.to_torch()(*model.dataset(nights)[1][:2])
    with pytest.raises(pysleep.InputError, match="this model reads eeg"):
        model.to_torch()({"C4": torch.zeros(1, 1, 3000)}, {})

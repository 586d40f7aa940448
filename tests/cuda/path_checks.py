"""What every verb does on CUDA, seen on a pretend GPU. Mixing devices is an error throughout."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import pysleep
from bench.ops import cases
from pysleep.inference.model import Model
from pysleep.recipes import RECIPES, configure
from pysleep.training.loop import train
from pysleep.training.step import Stepper
from tests.cuda.pretend import GPU, OnGpu, pretend_h100
from tests.recipes.batches import random_batch, tiny_network

every_recipe = pytest.mark.parametrize("recipe", RECIPES)
MODALITIES = ["eeg", "eog", "resp"]
RUN = {"steps": 3, "batch_size": 2}


@pytest.fixture(scope="module")
def gpu():
    with pretend_h100() as machine:
        yield machine


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSLEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        manifest = pysleep.simulate(tmp_path_factory.mktemp("nights"), people=3, hours=0.6)
        yield pysleep.scan(manifest, channels=dict.fromkeys(["emg", "ecg", "spo2", "airflow"]))


@pytest.fixture(scope="module", params=RECIPES)
def stager(request, gpu, nights, tmp_path_factory):
    """A model with a head, on the GPU and on the CPU."""
    model = Model(tiny_network(request.param, MODALITIES).to(GPU))
    folder = tmp_path_factory.mktemp("model") / "stager"
    pysleep.probe(model, nights[:2], test=nights[2:], baselines=False).model.save(folder)
    return pysleep.load(folder), pysleep.load(folder, "cpu")


def waits(diary):
    return [entry.op for entry in diary if entry.waits]


def fused(diary):
    """Each fused op that ran forward, with the dtype of its first operand."""
    ours = [entry for entry in diary if entry.op.startswith("pysleep.") and "backward" not in entry.op]
    return {(entry.op.removeprefix("pysleep."), entry.arguments[0][1]) for entry in ours}


def assert_waits_only_at_the_end(diary):
    first = next(index for index, entry in enumerate(diary) if entry.waits)
    assert first and [entry.op for entry in diary[first:] if not entry.waits] == []


def assert_replayable(one_step, the_next):
    """The promise that a CUDA graph rests on. Only the learning rate, which is set first and outside it, may differ."""
    assert one_step[1:] == the_next[1:]


@pytest.fixture
def steps(gpu, monkeypatch):
    """The diary of each optimiser step."""
    diaries, call = [], Stepper.__call__

    def watched(*arguments):
        with gpu.watching() as diary:
            diaries.append(diary)
            return call(*arguments)

    monkeypatch.setattr(Stepper, "__call__", watched)
    return diaries


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x[0]),
        lambda x: x[x > 0],
        lambda x: x[[0, 1]],
        lambda x: x.tolist(),
        lambda x: torch.ones(3).to(GPU),
        lambda x: torch.ones(3).to(GPU, non_blocking=True),
        lambda x: torch.tensor([1, 2], device=GPU),
        torch.nonzero,
    ],
)
@pytest.mark.parametrize("inference", [False, True])
def test_the_pretence_notices_a_wait(gpu, wait, inference):
    with gpu.watching() as diary, torch.inference_mode(inference):
        wait(torch.ones(3, device=GPU))
    assert waits(diary)


def test_the_pretence_refuses_mixed_devices_and_has_cudas_autocast(gpu):
    with pytest.raises(RuntimeError, match="mixes devices"):
        torch.ones(3, device=GPU) + torch.ones(3)
    with torch.autocast("cuda", torch.bfloat16):
        product = torch.ones(3, 3, device=GPU) @ torch.ones(3, 3, device=GPU)
        assert (product.dtype, product.sum().dtype) == (torch.bfloat16, torch.float32)


@every_recipe
@pytest.mark.parametrize(("precision", "dtype"), [("auto", torch.bfloat16), ("fp32", torch.float32)])
def test_pretraining_never_waits_and_reaches_the_kernels(recipe, precision, dtype, nights, steps):
    model = pysleep.pretrain(nights, recipe, "tiny", precision=precision, window=4, validations=1, **RUN | {"steps": 4})
    assert model.device == GPU and waits(steps[-1]) == []
    wanted = {"rotary_attention", "weighted_info_nce"} | ({"masked_l1"} if recipe != "sleep2vec" else set())
    assert fused(steps[-1]) == {(op, dtype) for op in wanted}
    if model.network.replay_key() is not None:
        assert_replayable(*steps[-2:])


def test_the_loop_waits_once_for_each_record(gpu):
    network = tiny_network("sleep2vec", ["spo2", "ibi"], steps=6, log_every=3, accumulation=2, dropout=0.1).to(GPU)
    batch = random_batch(network)
    for _ in range(2):  # the first run uploads the rotary table
        with gpu.watching() as diary:
            train(network, lambda *_: batch, network.config, GPU, progress=False)
    assert len(waits(diary)) == 2


@pytest.mark.parametrize("target", ["stage", "age"])
def test_fine_tuning_never_waits_and_reaches_the_kernel(stager, nights, steps, target):
    options = {"test": nights[2:], "baselines": False, "early_stopping": False}
    report = pysleep.finetune(stager[0], nights[:2], target, **options, **RUN)
    assert report.model.device == GPU and waits(steps[-1]) == []
    assert fused(steps[-1]) == {("rotary_attention", torch.bfloat16)}
    assert_replayable(*steps[-2:])


@pytest.mark.parametrize(
    ("precision", "dtype", "error"), [("fp32", torch.float32, 1e-4), ("bf16", torch.bfloat16, 0.05)]
)
class TestInEachPrecision:
    @pytest.mark.parametrize("lookahead", [None, 1])
    def test_predict(self, gpu, stager, nights, lookahead, precision, dtype, error):
        with gpu.watching() as diary:
            found = stager[0].predict(nights.iloc[2], lookahead=lookahead, precision=precision)
        assert fused(diary) == {("rotary_attention", dtype)}
        expected = stager[1].predict(nights.iloc[2], lookahead=lookahead)
        assert np.abs(found.probabilities - expected.probabilities).mean() < error
        with gpu.watching() as diary:  # the rotary tables are there by now
            stager[0].predict(nights.iloc[2], lookahead=lookahead, precision=precision)
        assert_waits_only_at_the_end(diary)

    @pytest.mark.parametrize("per", ["epoch", "night"])
    def test_embed(self, gpu, stager, nights, per, precision, dtype, error):
        with gpu.watching() as diary:
            found = stager[0].embed(nights.iloc[2], per, precision=precision)
        expected = stager[1].embed(nights.iloc[2], per)
        assert fused(diary) == {("rotary_attention", dtype)} and found.dtype == np.float32
        assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)

    def test_probe(self, gpu, stager, nights, precision, dtype, error):
        with gpu.watching() as diary:
            pysleep.probe(stager[0].with_precision(precision), nights[:2], test=nights[2:], baselines="untrained")
        assert fused(diary) == {("rotary_attention", dtype)}

    def test_a_ward_waits_once_it_has_staged_every_modality(self, gpu, stager, nights, precision, dtype, error):
        path = nights["path"].iloc[2]
        channels = [each for each in pysleep.read_header(path).channels if each.unit]
        signals = pysleep.read_epochs(path, {channel.label: None for channel in channels}).signals
        results = []
        for ward in (stager[1].ward(), stager[0].ward(precision=precision)):
            ward.admit("all", channels)
            ward.admit("one", channels[:1])
            for epoch in range(3):
                samples = {label: epochs[epoch] for label, epochs in signals.items()}
                ward.feed({"all": samples, "one": {channels[0].label: samples[channels[0].label]}})
                with gpu.watching() as diary:
                    scored = ward.step()
            results.append([scored[bed][0] for bed in ("all", "one")])
        assert_waits_only_at_the_end(diary)
        assert fused(diary) == {("rotary_attention", dtype)}
        for expected, found in zip(*results, strict=True):
            assert found.modalities == expected.modalities
            assert np.abs(found.probabilities - expected.probabilities).mean() < error


@pytest.mark.parametrize(("steps_to_go", "compiles"), [(300, False), (10**9, True)])
def test_only_a_long_run_is_compiled(gpu, steps_to_go, compiles):
    network = tiny_network("hybrid", MODALITIES, steps=steps_to_go)
    stepper = Stepper(network, network.config, GPU)
    stepper(0, iter([random_batch(network).map(partial(torch.Tensor.to, device=GPU))]))
    assert stepper.blocks.compiled == compiles


@pytest.mark.parametrize("model", sorted({case.used_by for case in cases.IN_TRAINING}))
def test_the_benchmark_times_the_calls_that_training_makes(gpu, model, monkeypatch):
    method, config = configure(*model.split(), {})
    with torch.device("meta"):  # shapes alone
        network = method(config).train()
    batch = random_batch(network, 2, config.window)
    batch = batch.map(lambda x: OnGpu(x.new_empty(config.batch_size, *x.shape[1:], device="meta")))
    monkeypatch.setattr(gpu, "holder", torch.device("meta"))
    with gpu.watching() as diary, torch.autocast("cuda", torch.bfloat16):
        network.to(GPU)(batch)
    made = set()
    for op, ((shape, _), *others), _ in (entry for entry in diary if entry.op.startswith("pysleep.")):
        if op == "pysleep.rotary_attention":
            made.add(cases.Attention((*shape[:2], *shape[3:]), masked=others[0] is not None))
        elif op == "pysleep.weighted_info_nce":
            made.add(cases.InfoNCE(shape, weighted=others[1] is not None, symmetric=others[-2]))
        else:
            made.add(cases.MaskedL1(shape))
    timed = {replace(case, used_by="", target=None) for case in cases.IN_TRAINING if case.used_by == model}
    flat = {cases.MaskedL1((np.prod(x.shape[:-1]), x.shape[-1])) if isinstance(x, cases.MaskedL1) else x for x in timed}
    assert made == flat

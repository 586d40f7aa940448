"""CUDA graphs, on a real GPU."""

import pytest
import torch
from torch.testing import assert_close

from pysleep.training.loop import train
from tests.ops.comparing import needs_gpu
from tests.recipes.batches import random_batch, tiny_network
from tests.training.runs import COMPILER_WARNINGS

pytestmark = [
    needs_gpu,
    pytest.mark.filterwarnings(
        f"ignore:{COMPILER_WARNINGS}", "ignore::DeprecationWarning", "ignore::UserWarning:torch"
    ),
]


@pytest.mark.parametrize("recipe", ["hybrid", "omnisleep"])
@pytest.mark.parametrize("settings", [{"precision": "fp32"}, {"accumulation": 2}, {"compile": "always"}], ids=str)
def test_replayed_steps_train_as_plain_ones_do(recipe, settings, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))

    def run(cuda_graphs):
        shared = {"steps": 16, "log_every": 1, "validations": 2, "dropout": 0.1, "cuda_graphs": cuda_graphs}
        network = tiny_network(recipe, ["eeg", "eog", "emg"], **shared, **settings)

        def sample(step, part):
            batch = random_batch(network, seed=2 * step + part)
            if step == 9:  # must change nothing, inside a graph too
                batch.samples["eeg"].fill_(torch.nan)
            return batch

        def validate():
            return {"held_out_loss": network(sample(0, 0).map(torch.Tensor.cuda))["loss"].item()}

        log = train(network, sample, network.config, torch.device("cuda", 0), validate=validate, progress=False)
        return [record | {"seconds_per_step": 0} for record in log], network.state_dict()

    plain = run(cuda_graphs=False)
    assert not replays and plain[0][9]["skipped"] == 1
    assert_close(run(cuda_graphs=True), plain, rtol=1e-4, atol=1e-5)
    assert len(replays) >= 12

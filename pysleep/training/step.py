"""One optimiser step, with nothing in it that waits for the device."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from pysleep.data.batch import Batch
from pysleep.devices import computing_in, has_bf16
from pysleep.models.blocks import Blocks
from pysleep.ops.backend import device_obstacle
from pysleep.progress import console
from pysleep.training import ranks
from pysleep.training.config import TrainingConfig
from pysleep.training.objective import Objective
from pysleep.training.replay import Replayer

# With compile="auto", a run compiles if its blocks have this many elements still to put out. docs/scaling.md says why.
WORTH_COMPILING = 5e11


class Stepper:
    def __init__(self, objective: Objective, config: TrainingConfig, device: torch.device) -> None:
        self.objective, self.config, self.device = objective.to(device).train(), config, device
        self.precision = config.precision if config.precision != "auto" else "bf16" if has_bf16(device) else "fp32"
        self.parameters = {name: tensor for name, tensor in objective.named_parameters() if tensor.requires_grad}
        on_gpu = device.type == "cuda"
        # A graph would keep the value of a plain number.
        self.rate = torch.zeros((), dtype=torch.float32 if on_gpu else torch.float64, device=device)
        groups = [
            {"params": [tensor for tensor in self.parameters.values() if (tensor.ndim > 1) == decays]}
            | {"weight_decay": config.weight_decay if decays else 0.0, "lr": self.rate}
            for decays in (True, False)
        ]
        self.optimiser = torch.optim.AdamW(groups, betas=(config.beta1, config.beta2), fused=True, capturable=on_gpu)
        self.module: nn.Module = objective
        if ranks.count() > 1:
            self.module = DistributedDataParallel(objective, gradient_as_bucket_view=True)
        self.blocks = Blocks()
        self.may_compile = config.compile == "auto" and on_gpu and not device_obstacle(device)  # it writes Triton too
        if config.compile == "always":
            self._start_compiling()
        # Recomputing a layer sets the generator's state, which a graph cannot record.
        replays = on_gpu and config.cuda_graphs and ranks.count() == 1 and not objective.recomputes_layers
        self.replayer = Replayer(device) if replays else None

    def close(self) -> None:
        """Let go of the graph's memory, and of the process group.

        Were DDP to outlive the group, as in a traceback, freeing the group can deadlock.
        """
        self.module, self.replayer = self.objective, None

    def __call__(self, step: int, batches: Iterator[Batch]) -> dict[str, Tensor]:
        """Take `accumulation` batches and update the weights. A step that is not finite changes nothing."""
        # Masks and dropout follow from the step alone, so a resumed run repeats them.
        seed_torch(self.device, self.config.seed, step)
        if not self.objective.training:  # walking the modules at every step would take milliseconds
            self.objective.train()
        self.objective.begin_step(step)
        self.rate.fill_(self.config.learning_rate_at(step))
        self.blocks.elements = 0
        parts = islice(batches, self.config.accumulation)
        if self.replayer and (key := self.objective.replay_key()) is not None:
            terms = self.replayer.run(self._update, list(parts), (key, self.blocks.compiled))
        else:
            terms = self._update(parts)
        if self.may_compile and self.blocks.elements * (self.config.steps - step) > WORTH_COMPILING:
            self._start_compiling()
        return terms

    def _start_compiling(self) -> None:
        self.blocks.compiled, self.may_compile = True, False
        if ranks.rank() == 0:
            console.print("Compiling, which can take a minute. The setting compile='never' skips it.")

    def _update(self, batches: Iterable[Batch]) -> dict[str, Tensor]:
        self.optimiser.zero_grad()
        terms = self.backward(batches)
        norm = nn.utils.get_total_norm([tensor.grad for tensor in self.parameters.values() if tensor.grad is not None])
        finite = norm.isfinite()
        # GradScaler's protocol: the fused optimiser divides by `grad_scale`, and skips on the device if `found_inf`.
        vars(self.optimiser).update(grad_scale=(norm / self.config.clip_norm).clamp(min=1), found_inf=(~finite).float())
        self.optimiser.step()
        return terms | {"gradient_norm": norm, "finite": finite.float()}

    def backward(self, batches: Iterable[Batch]) -> dict[str, Tensor]:
        parts = self.config.accumulation
        means: dict[str, Tensor] = {}
        for part, batch in enumerate(batches, start=1):
            postpone = isinstance(self.module, DistributedDataParallel) and part < parts
            with self.module.no_sync() if postpone else nullcontext():  # type: ignore[operator]
                with computing_in(self.precision, self.device), self.blocks.in_use():
                    terms = self.module(batch)
                # A loss that is not finite can still have finite gradients. This factor spoils them, on every rank.
                terms["loss"].backward((terms["loss"].detach() * 0 + 1) / parts)
            means = {name: means.get(name, 0) + value.detach().float() / parts for name, value in terms.items()}
        if isinstance(self.module, DistributedDataParallel):
            self._release_idle_weights()
        return means

    def _release_idle_weights(self) -> None:
        """Finish the ranks' exchange of gradients, which waits until every weight has one.

        A recipe's stage, or its pair of modalities, leaves the same weights idle on every rank. DDP's own search for
        them (`find_unused_parameters`) would wait for the GPU at every step.
        """
        idle = [tensor for tensor in self.parameters.values() if tensor.grad is None]
        torch.autograd.backward(idle, [torch.zeros_like(tensor) for tensor in idle])
        for tensor in idle:
            tensor.grad = None  # so that the optimiser leaves it alone, as it does in one process

    def state(self) -> dict[str, Tensor]:
        state = {f"weights/{name}": tensor for name, tensor in self.objective.state_dict().items()}
        for name, tensor in self.parameters.items():
            state |= {f"{slot}/{name}": value for slot, value in self.optimiser.state.get(tensor, {}).items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        weights = {}
        for key, value in state.items():
            slot, name = key.split("/", 1)
            if slot == "weights":
                weights[name] = value
            else:
                self.optimiser.state[self.parameters[name]][slot] = value.to(self.device, copy=True)
        self.objective.load_state_dict(weights)


def seed_torch(device: torch.device, *words: int) -> None:
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(int(np.random.SeedSequence(words).generate_state(1)[0]))

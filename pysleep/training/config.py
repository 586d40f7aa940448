"""The settings of the training loop, and how users' values become a config."""

import difflib
import inspect
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_type_hints

from pysleep.errors import InputError
from pysleep.training.setting_types import Count, Positive, Rate, Weight, Whole, checked

# What other libraries call these settings.
_USUAL_NAMES = {"epochs": ("passes", "steps"), "max_epochs": ("passes", "steps"), "lr": ("learning_rate",)}


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """What the training loop needs.

    steps: Optimiser steps
    batch_size: Windows in a batch, over all ranks
    accumulation: Batches whose gradients are averaged in one step
    learning_rate: AdamW's peak rate
    lr_warmup_fraction: The share of steps over which the rate rises
    beta1: Adam's decay rate for the gradient
    beta2: Adam's decay rate for its square
    weight_decay: Applied to matrices only
    clip_norm: The largest norm of a step's gradient
    seed: Decides every random choice
    precision: "auto" is bf16 where the hardware multiplies it
    compile: Whether the network's blocks are compiled
    cuda_graphs: Whether a GPU replays each step as one graph
    log_every: Steps between records of the log
    validations: How many times held-out data are measured
    checkpoint_minutes: Time between checkpoints
    """

    steps: Whole = 1000
    batch_size: Count = 8
    accumulation: Count = 1
    learning_rate: Positive = 1e-3
    lr_warmup_fraction: Rate = 0.03
    beta1: Rate = 0.9
    beta2: Rate = 0.95
    weight_decay: Weight = 0.01
    clip_norm: Positive = 1.0
    seed: Whole = 0
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    compile: Literal["auto", "always", "never"] = "auto"
    cuda_graphs: bool = False
    log_every: Count = 10
    validations: Count = 10
    checkpoint_minutes: Weight = 10.0

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for name in (field.name for field in fields(self)):
            object.__setattr__(self, name, checked(name, getattr(self, name), hints[name]))

    @classmethod
    def meanings(cls) -> dict[str, str]:
        """Each setting's line in the docstring of its class, or of the nearest one that it inherits from."""
        text = "\n".join(inspect.cleandoc(each.__doc__ or "") for each in reversed(cls.__mro__))
        return dict(re.findall(r"^(\w+): (.+)", text, re.MULTILINE))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        if inspect.get_annotations(cls) and "__dataclass_fields__" not in vars(cls):
            raise InputError(f"Put @dataclass(frozen=True, kw_only=True) above {cls.__name__}, or its fields are lost.")
        refuse_unknown_settings(settings, [field.name for field in fields(cls)])
        return cls(**settings)

    def learning_rate_at(self, step: int) -> float:
        return self.learning_rate * self.cosine(step, self.steps)

    def cosine(self, step: int, steps: int) -> float:
        """A linear warm-up, then half a cosine."""
        warmup = max(1, round(self.lr_warmup_fraction * steps))
        return (
            min((step + 1) / warmup, 1) * (1 + math.cos(math.pi * max(0, step - warmup) / max(1, steps - warmup))) / 2
        )


def refuse_unknown_settings(settings: Mapping[str, Any], known: Collection[str]) -> None:
    for name in settings.keys() - known:
        usual = [meant for meant in _USUAL_NAMES.get(name, ()) if meant in known]
        close = usual or difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The settings are: {', '.join(sorted(known))}."
        raise InputError(f"There is no setting {name!r}. {hint}")

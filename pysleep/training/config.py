"""The settings of the training loop, and how users' values become a config."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Self, get_args, get_origin, get_type_hints

from pysleep.errors import InputError

Count = Annotated[int, "a whole number from 1 up", lambda value: value >= 1]
Whole = Annotated[int, "a whole number from 0 up", lambda value: value >= 0]
Positive = Annotated[float, "a number above 0", lambda value: value > 0]
Weight = Annotated[float, "a number from 0 up", lambda value: value >= 0]
Share = Annotated[float, "a number from 0 to 1", lambda value: 0 <= value <= 1]
Rate = Annotated[float, "a number from 0 to below 1", lambda value: 0 <= value < 1]

# What other libraries call these settings.
_USUAL_NAMES = {"epochs": ("passes", "steps"), "max_epochs": ("passes", "steps"), "lr": ("learning_rate",)}


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """What the training loop needs. docs/training.md explains each field."""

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
    cuda_graphs: bool = True
    log_every: Count = 10
    validations: Count = 10
    checkpoint_minutes: Weight = 10.0

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(type(self), include_extras=True).items():
            object.__setattr__(self, name, _checked(name, getattr(self, name), hint))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in settings.keys() - known:
            usual = [meant for meant in _USUAL_NAMES.get(name, ()) if meant in known]
            close = usual or difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The settings are: {', '.join(sorted(known))}."
            raise InputError(f"There is no setting {name!r}. {hint}")
        return cls(**settings)

    def learning_rate_at(self, step: int) -> float:
        return self.learning_rate * self.cosine(step, self.steps)

    def cosine(self, step: int, steps: int) -> float:
        """A linear warm-up, then half a cosine."""
        warmup = max(1, round(self.lr_warmup_fraction * steps))
        return (
            min((step + 1) / warmup, 1) * (1 + math.cos(math.pi * max(0, step - warmup) / max(1, steps - warmup))) / 2
        )


def _checked(name: str, value: Any, hint: Any) -> Any:
    """The value as a plain Python one, if it fits its field's annotation."""
    if get_origin(hint) is Annotated:
        kind, wanted, in_range = get_args(hint)
        is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        if is_number and math.isfinite(value) and in_range(value):
            return kind(value)
    elif get_origin(hint) is Literal:
        wanted = "one of " + ", ".join(map(repr, get_args(hint)))
        if value in get_args(hint):
            return value
    else:
        wanted = "true or false"
        if isinstance(value, bool):
            return value
    raise InputError(f"The setting {name} is {value!r}, and must be {wanted}.")

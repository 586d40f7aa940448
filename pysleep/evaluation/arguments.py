"""The arguments that `probe` and `finetune` share, declared, explained and checked once."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import update_wrapper
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar, get_type_hints

import numpy as np

from pysleep.cache_folder import cached_in
from pysleep.devices import Device
from pysleep.errors import InputError
from pysleep.evaluation.report.report import Report
from pysleep.evaluation.report.verdicts import CHANCE
from pysleep.inference.model import Modalities, Model, load
from pysleep.models.fusion import FUSIONS
from pysleep.progress import progress_shown
from pysleep.training.config import refuse_unknown_settings

BASELINES = ("untrained", "summaries", "band_power", "demographics", CHANCE)

Compared = Model | Callable[..., Any]
_Parameters = ParamSpec("_Parameters")
_Given = TypeVar("_Given", bound="Arguments")


@dataclass(frozen=True)
class Arguments:
    """
    model: a model, or its folder.
    data: the labelled nights, as anything that `scan` takes.
    target: "stage", "stage4", "stage3", "event:NAME", or one or several per-night columns or "survival:TIME,EVENT".
    test: the nights to score. Without it, `data` is split by subject.
    folds: without `test`, a number of folds, or "site" to leave one site out.
    modalities: names, or the sets "EEG", "CNS", "ANS" and "all".
    fusion: "gated", "mean" or "concat"; by default the recipe's.
    label_fraction: the share of training subjects whose labels are used.
    lookahead: score what a live stream would say, this many epochs late.
    trim_wake: minutes of wake at either end of a night that the metrics keep; by default all.
    baselines: True, False, or some of "untrained", "summaries", "band_power", "demographics" and "chance".
    compare: by name, other models, or functions from a row of `scan` to a Hypnogram or to (epochs, dim) features.
    modality_sets: also score each of these choices of modalities.
    label_fractions: also score at each of these, over `repeats` seeds.
    seed: for folds, label fractions and training.
    precision: "fp32" or "bf16", for computing features and for training. "auto" computes features as the model does.
    device: where a model given as a folder is loaded, and where fine-tuning trains.
    cache: the folder where prepared nights are kept.
    progress: show progress bars.
    """

    model: Model | str | Path
    data: Any
    target: str | Sequence[str] = "stage"
    _: KW_ONLY
    test: Any = None
    folds: int | str | None = None
    modalities: Modalities = None
    fusion: str | None = None
    label_fraction: float = 1.0
    lookahead: int | None = None
    trim_wake: float | None = None
    baselines: bool | str | Sequence[str] = True
    compare: Mapping[str, Compared | str | Path] | None = None
    modality_sets: Sequence[Modalities] = ()
    label_fractions: Sequence[float] = ()
    repeats: int = 3
    seed: int = 0
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    device: Device = None
    cache: str | Path | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        wanted = {
            "folds": (self.folds in (None, "site") or _is_whole(self.folds, 2), "a number from 2 up, or 'site'"),
            "fusion": (self.fusion in (None, *FUSIONS), f"one of {', '.join(FUSIONS)}"),
            "label_fraction": (_is_share(self.label_fraction), "above 0 and at most 1"),
            "label_fractions": (
                np.ndim(self.label_fractions) == 1 and all(map(_is_share, self.label_fractions)),
                "a list of numbers above 0 and at most 1",
            ),
            "modality_sets": (isinstance(self.modality_sets, list | tuple), "a list, such as ['EEG', ['ecg', 'resp']]"),
            "baselines": (isinstance(self.baselines, bool | Iterable), "True, False, or a list of names"),
            "trim_wake": (
                self.trim_wake is None or (_is_number(self.trim_wake) and 0 <= self.trim_wake < np.inf),
                "a number of minutes",
            ),
            "repeats": (_is_whole(self.repeats, 1), "a whole number from 1 up"),
            "seed": (_is_whole(self.seed, 0), "a whole number from 0 up"),
            "precision": (self.precision in ("auto", "fp32", "bf16"), "'auto', 'fp32' or 'bf16'"),
        }
        for name, (is_fine, meaning) in wanted.items():
            if not is_fine:
                raise InputError(f"{name}={getattr(self, name)!r} must be {meaning}.")
        if self.test is not None and self.folds is not None:
            raise InputError(f"Give either test= or folds={self.folds!r}, not both.")

    def compared(self) -> dict[str, Compared]:
        if not isinstance(self.compare, Mapping | None):
            raise InputError("compare must give each model a name, as in compare={'large': model}.")
        others: dict[str, Compared] = {}
        for name, other in (self.compare or {}).items():
            if not isinstance(name, str) or name in ("model", "probe", "covariates", *BASELINES):
                raise InputError(f"compare needs names of its own, and cannot use {name!r}.")
            others[name] = model = other if callable(other) else self.opened(other, f"compare[{name!r}]")
            if isinstance(model, Model):
                model.select(self.modalities)
                model.check_lookahead(self.lookahead)
        return others

    def opened(self, model: object, name: str = "model") -> Model:
        """A model or its folder, as a model that computes in the precision asked for."""
        if isinstance(model, str | Path):
            model = load(model, self.device)
        if not isinstance(model, Model):
            raise InputError(f"{name} must be a model or its folder, and is a {type(model).__name__}.")
        return model.with_precision(None if self.precision == "auto" else self.precision)


def takes(
    arguments: Callable[_Parameters, _Given],
) -> Callable[[Callable[[_Given], Report]], Callable[_Parameters, Report]]:
    """Give a function of `Arguments` their fields as its own parameters, for callers, `help()` and editors alike."""
    signature, hints = inspect.signature(arguments), get_type_hints(arguments)

    def decorate(run: Callable[[_Given], Report]) -> Callable[_Parameters, Report]:
        def verb(*positional: _Parameters.args, **named: _Parameters.kwargs) -> Report:
            refuse_unknown_settings(named, signature.parameters)
            given = arguments(*positional, **named)
            with progress_shown(given.progress), cached_in(given.cache):
                return run(given)

        parameters = [each.replace(annotation=hints[name]) for name, each in signature.parameters.items()]
        update_wrapper(verb, run, ("__module__", "__name__", "__qualname__"))
        vars(verb)["__signature__"] = inspect.Signature(parameters, return_annotation=Report)
        verb.__doc__ = "\n\n".join(inspect.cleandoc(each.__doc__ or "") for each in (run, Arguments, arguments))
        return verb

    return decorate


def _is_whole(value: object, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_share(value: Any) -> bool:
    return _is_number(value) and 0 < value <= 1

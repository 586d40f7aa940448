"""From raw sleep recordings to a pretrained foundation model, its evaluation and live scoring."""

from importlib import import_module
from pkgutil import extend_path
from typing import Any

# In a checkout the source folder shadows the installed one, which alone holds the extension and the kernels.
__path__ = extend_path(__path__, __name__)

# Names load on first use, so that the epoching core needs neither torch nor pandas.
_HOMES = {
    "InputError": "errors",
    "InputWarning": "errors",
    "SkippedNightWarning": "errors",
    "Channel": "io.edf",
    "Signal": "io.edf",
    "read_annotations": "io.edf",
    "read_epochs": "io.edf",
    "read_header": "io.edf",
    "Epocher": "io.resampling",
    "Resampler": "io.resampling",
    "channel_kind": "io.channel_names",
    "Hypnogram": "io.hypnogram",
    "read_hypnogram": "io.scoring",
    "read_events": "io.scoring",
    "scan": "data.scan",
    "split": "data.split",
    "simulate": "data.simulator",
    "load": "inference.model",
    "prepare": "api",
    "pretrain": "api",
    "probe": "evaluation.probe",
    "finetune": "evaluation.finetune",
}
__all__ = [*_HOMES, "ops"]


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("pysleep.ops")
    if name not in _HOMES:
        raise AttributeError(f"module 'pysleep' has no attribute {name!r}")
    return getattr(import_module(f"pysleep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

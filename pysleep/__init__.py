"""From raw sleep recordings to a pretrained foundation model, its evaluation and live scoring."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers, which cannot follow __getattr__
    from pysleep import ops as ops
    from pysleep.api import prepare as prepare
    from pysleep.api import pretrain as pretrain
    from pysleep.cohort.scan import scan as scan
    from pysleep.cohort.split import split as split
    from pysleep.data.batch import Batch as Batch
    from pysleep.data.cache import cache_info as cache_info
    from pysleep.data.cache import clear_cache as clear_cache
    from pysleep.data.cache import prepare_cache as prepare_cache
    from pysleep.errors import CollapseWarning as CollapseWarning
    from pysleep.errors import InputError as InputError
    from pysleep.errors import InputWarning as InputWarning
    from pysleep.errors import LostSignalWarning as LostSignalWarning
    from pysleep.errors import SkippedNightWarning as SkippedNightWarning
    from pysleep.errors import UnfamiliarWarning as UnfamiliarWarning
    from pysleep.evaluation.finetune import finetune as finetune
    from pysleep.evaluation.probe import probe as probe
    from pysleep.evaluation.report.report import Report as Report
    from pysleep.hypnogram import Hypnogram as Hypnogram
    from pysleep.hypnogram.events import Events as Events
    from pysleep.hypnogram.reading import read_events as read_events
    from pysleep.hypnogram.reading import read_hypnogram as read_hypnogram
    from pysleep.inference.batch import embed_files as embed_files
    from pysleep.inference.batch import score_files as score_files
    from pysleep.inference.live.ward import Stream as Stream
    from pysleep.inference.live.ward import Ward as Ward
    from pysleep.inference.lsl import read_lsl as read_lsl
    from pysleep.inference.model import Model as Model
    from pysleep.inference.model import load as load
    from pysleep.inference.replay import replay as replay
    from pysleep.inference.results import LiveEpoch as LiveEpoch
    from pysleep.io.channels.names import channel_kind as channel_kind
    from pysleep.io.modality import Modality as Modality
    from pysleep.io.recordings.arrays import from_arrays as from_arrays
    from pysleep.io.recordings.edf import Channel as Channel
    from pysleep.io.recordings.edf import Signal as Signal
    from pysleep.io.recordings.edf import read_annotations as read_annotations
    from pysleep.io.recordings.edf import read_epochs as read_epochs
    from pysleep.io.recordings.edf import read_header as read_header
    from pysleep.io.resampling import Epocher as Epocher
    from pysleep.io.resampling import Resampler as Resampler
    from pysleep.io.signals import SignalStream as SignalStream
    from pysleep.io.signals import read_signals as read_signals
    from pysleep.recipes.config import RecipeConfig as RecipeConfig
    from pysleep.recipes.hybrid import Hybrid as Hybrid
    from pysleep.recipes.hybrid import HybridConfig as HybridConfig
    from pysleep.recipes.omnisleep import OmniSleep as OmniSleep
    from pysleep.recipes.omnisleep import OmniSleepConfig as OmniSleepConfig
    from pysleep.recipes.recipe import Recipe as Recipe
    from pysleep.recipes.sleep2vec import Sleep2Vec as Sleep2Vec
    from pysleep.recipes.sleep2vec import Sleep2VecConfig as Sleep2VecConfig
    from pysleep.simulator import simulate as simulate

# In a checkout the source folder shadows the installed one, which alone holds the extension and the kernels.
__path__ = extend_path(__path__, __name__)

# Names load on first use, so that the epoching core needs neither torch nor pandas.
_HOMES = {
    "InputError": "errors",
    "InputWarning": "errors",
    "SkippedNightWarning": "errors",
    "LostSignalWarning": "errors",
    "UnfamiliarWarning": "errors",
    "Channel": "io.recordings.edf",
    "Signal": "io.recordings.edf",
    "read_annotations": "io.recordings.edf",
    "read_epochs": "io.recordings.edf",
    "read_header": "io.recordings.edf",
    "Epocher": "io.resampling",
    "Resampler": "io.resampling",
    "channel_kind": "io.channels.names",
    "Modality": "io.modality",
    "from_arrays": "io.recordings.arrays",
    "Hypnogram": "hypnogram",
    "Events": "hypnogram.events",
    "read_hypnogram": "hypnogram.reading",
    "read_events": "hypnogram.reading",
    "scan": "cohort.scan",
    "split": "cohort.split",
    "simulate": "simulator",
    "load": "inference.model",
    "prepare": "api",
    "pretrain": "api",
    "probe": "evaluation.probe",
    "finetune": "evaluation.finetune",
    "Model": "inference.model",
    "Report": "evaluation.report.report",
    "Stream": "inference.live.ward",
    "Ward": "inference.live.ward",
    "LiveEpoch": "inference.results",
    "Recipe": "recipes.recipe",
    "Batch": "data.batch",
    "Hybrid": "recipes.hybrid",
    "OmniSleep": "recipes.omnisleep",
    "Sleep2Vec": "recipes.sleep2vec",
    "RecipeConfig": "recipes.config",
    "HybridConfig": "recipes.hybrid",
    "OmniSleepConfig": "recipes.omnisleep",
    "Sleep2VecConfig": "recipes.sleep2vec",
    "CollapseWarning": "errors",
    "read_signals": "io.signals",
    "SignalStream": "io.signals",
    "prepare_cache": "data.cache",
    "cache_info": "data.cache",
    "clear_cache": "data.cache",
    "score_files": "inference.batch",
    "embed_files": "inference.batch",
    "replay": "inference.replay",
    "read_lsl": "inference.lsl",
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

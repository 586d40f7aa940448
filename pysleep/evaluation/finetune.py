"""Fine-tuning a model, or its head alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pysleep.devices import Device, pick_device
from pysleep.evaluation.baselines import make_baselines
from pysleep.evaluation.experiment import evaluate
from pysleep.evaluation.report import Report
from pysleep.evaluation.study import Protocol, Study
from pysleep.evaluation.tuning import FineTuner, TuningConfig
from pysleep.inference.model import Modalities, Model


def finetune(
    model: Model,
    data: Any,
    target: str | Sequence[str] = "stage",
    *,
    test: Any = None,
    folds: int | str | None = None,
    modalities: Modalities = None,
    fusion: str | None = None,
    label_fraction: float = 1.0,
    lookahead: int | None = None,
    trim_wake: float | None = None,
    baselines: bool | str | Sequence[str] = True,
    modality_sets: Sequence[Modalities] = (),
    label_fractions: Sequence[float] = (),
    repeats: int = 3,
    seed: int = 0,
    cache: str | Path | None = None,
    device: Device = None,
    **settings: Any,
) -> Report:
    """Train a copy of the model on labels, starting from a linear probe's head. `report.model` is the result.

    The arguments are `probe`'s, except that without `test` or `folds` a fifth of the subjects is set aside to test.
    `settings` are `train_encoder` (False for the head alone), `modality_dropout`, `early_stopping`, `patience`, and
    those of any training run, such as `steps`, `batch_size` and `learning_rate`.
    """
    protocol = Protocol.from_arguments(locals())
    config, chosen_device = TuningConfig.from_settings(settings), pick_device(device)
    study = Study(model, data, test, target, protocol, first_fold_only=folds is None)
    if study.task.kind == "night" and "batch_size" not in settings:
        config = replace(config, batch_size=2)  # a window is then a whole night
    if "learning_rate" not in settings:
        config = replace(config, learning_rate=model.config.learning_rate / 2)
    start = study.probe_of(model, study.every_modality, "Embedding")
    tuner = FineTuner(model, start, study.prepared, config, chosen_device)
    compared = {"probe": start, **make_baselines(study, model)} if study.baselines else {}
    return evaluate(study, model, tuner, compared, "finetune")

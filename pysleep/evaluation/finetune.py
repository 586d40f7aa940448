"""Fine-tuning a model, or its head alone."""

from dataclasses import dataclass, fields, replace

from pysleep.devices import pick_device
from pysleep.errors import InputError
from pysleep.evaluation.arguments import Arguments, takes
from pysleep.evaluation.baselines import make_baselines
from pysleep.evaluation.comparison import compare_predictors
from pysleep.evaluation.fitting.supervised import TuningConfig
from pysleep.evaluation.fitting.tuning import FineTuner
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.report.report import Report


@dataclass(frozen=True, kw_only=True)
class FinetuneArguments(Arguments, TuningConfig):
    """
    train_encoder: False trains the head alone.
    steps: the most that training takes; by default 20 passes over the labels, within 200 to 3,000 steps.
    batch_size: by default 8 windows, or 2 whole nights for a per-night target.
    learning_rate: by default half of the model's pretraining rate.
    modality_dropout: half of the loss is computed with each modality dropped at this rate.
    stretch: windows are cut from a random moment, at up to e to this power times their pace either way.
    early_stopping: False holds nobody out and takes every step.
    patience: the number of `validations` without a gain that end training.
    The others are the settings of any training run.
    """

    steps: int | None = None  # type: ignore[assignment]
    batch_size: int | None = None  # type: ignore[assignment]
    learning_rate: float | None = None  # type: ignore[assignment]


@takes(FinetuneArguments)
def finetune(given: FinetuneArguments) -> Report:
    """Train a copy of the model on labels, starting from a linear probe's head. `report.model` is the result.

    Without `test` or `folds`, a fifth of the subjects is set aside to test.
    """
    model, device = given.opened(given.model), pick_device(given.device)
    settings = {
        field.name: value for field in fields(TuningConfig) if (value := getattr(given, field.name)) is not None
    }
    config = replace(TuningConfig(learning_rate=model.config.learning_rate / 2), **settings)
    cohort = LabelledCohort(model, given, first_fold_only=given.folds is None)
    if any(output.time for output in cohort.task.outputs):
        raise InputError("A time to an event is learned from many nights at once, so it needs `probe`, not `finetune`.")
    if cohort.task.kind == "night" and given.batch_size is None:
        config = replace(config, batch_size=2)  # a window is then a whole night
    start = cohort.probe_of(model, cohort.every_modality, "Embedding")
    tuner = FineTuner(model, start, cohort.prepared, config, device, given.steps)
    compared = {"probe": start, **make_baselines(cohort, model)} if cohort.baselines else {}
    return compare_predictors(cohort, model, tuner, compared, "finetune")

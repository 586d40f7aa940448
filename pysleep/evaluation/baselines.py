"""What a model has to beat, fitted on the same splits in the same way."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from pysleep.evaluation.fitting import band_power
from pysleep.evaluation.fitting.linear_probe import LinearProbe, one_row
from pysleep.evaluation.fitting.predictors import Predictor, Result
from pysleep.evaluation.fitting.store import FeatureStore, View
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.splits import Labelled, Split
from pysleep.inference.features import Features
from pysleep.inference.model import Model
from pysleep.models.heads import Task


def make_baselines(cohort: LabelledCohort, model: Model) -> dict[str, Predictor]:
    builders: dict[str, Callable[[], Predictor]] = {
        "untrained": lambda: cohort.probe_of(
            model.untrained(), cohort.every_modality, "Embedding with the untrained encoder"
        ),
        "band_power": lambda: _band_power(cohort, model),
        "demographics": lambda: Demographics(cohort.nights, cohort.labelled),
    }
    return {name: builders[name]() for name in cohort.baselines}


def _band_power(cohort: LabelledCohort, model: Model) -> LinearProbe:
    signals = {name: list(model.network.inputs[name].signals) for name in cohort.every_modality}
    per_night, lookahead = cohort.labelled.task.kind == "night", cohort.given.lookahead

    def extract(night: int, rows: np.ndarray, view: View) -> Features:
        epochs, valid = band_power.band_power(cohort.prepared.open(night), signals, view.lookahead, view.live_gain)
        if not per_night:
            return Features(*({name: values[rows] for name, values in part.items()} for part in (epochs, valid)))
        usable = {name: values[valid[name]] for name, values in epochs.items() if valid[name].any()}
        return one_row({name: torch.cat(torch.std_mean(values, 0, correction=0)) for name, values in usable.items()})

    width = band_power.WIDTH * (2 if per_night else 1)
    store = FeatureStore(extract, cohort.labelled.labels, list(signals), width, "Measuring band power", cohort.scratch)
    # It is refitted for each set of modalities, so it need not be ready for a missing sensor.
    return LinearProbe(
        cohort.labelled,
        store,
        "concat",
        train_views=(View(lookahead, whole_night_gain=lookahead is not None),),
        test_view=View(lookahead),
        alone_weight=0,
    )


class Demographics:
    """Age, sex and site, with a probe for each output so that none reads its own column."""

    def __init__(self, nights: pd.DataFrame, labelled: Labelled) -> None:
        age = (nights["age"].to_numpy(float, na_value=np.nan) - 50) / 10
        columns = {"age": np.column_stack([np.nan_to_num(age), np.isnan(age)])}
        for name in ("sex", "site"):
            columns[name] = pd.get_dummies(nights[name].astype("string"), dummy_na=True).to_numpy(float)
        self.probes = []
        for index, output in enumerate(labelled.task.outputs):
            table = torch.tensor(np.hstack([values for name, values in columns.items() if name != output.name]))
            own = replace(labelled, task=Task("night", (output,)), labels=[row[:, [index]] for row in labelled.labels])
            store = FeatureStore(partial(_table_row, table), own.labels, ["table"], table.shape[1], "")
            self.probes.append(LinearProbe(own, store))

    def prepare(self, splits: Sequence[Split]) -> None:
        for probe in self.probes:
            probe.prepare(splits)

    def run(self, splits: Sequence[Split], modalities: Sequence[str], seed: int) -> Result:
        results = [probe.run(splits, ["table"], seed).predictions for probe in self.probes]
        return Result({night: dict(ChainMap(*(result[night] for result in results))) for night in results[0]}, None)


def _table_row(table: torch.Tensor, night: int, rows: np.ndarray, view: View) -> Features:
    return one_row({"table": table[night]})

"""What a model has to beat, fitted on the same splits in the same way."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from pysleep.evaluation.fitting import band_power
from pysleep.evaluation.fitting.fixed_summaries import FixedSummaries
from pysleep.evaluation.fitting.linear_probe import LinearProbe, one_row
from pysleep.evaluation.fitting.predictors import Predictor, Result
from pysleep.evaluation.fitting.store import FeatureStore, View
from pysleep.evaluation.labelled_cohort import LabelledCohort
from pysleep.evaluation.splits import Labelled, Split
from pysleep.inference.features import Features
from pysleep.inference.model import Model
from pysleep.models.heads import Task


def make_baselines(cohort: LabelledCohort, model: Model) -> dict[str, Predictor]:
    """All but chance, which needs no fitting."""
    baselines: dict[str, Predictor] = {}
    if cohort.task.covariates:
        baselines["covariates"] = _table_probe(cohort.labelled, np.zeros((len(cohort.nights), 1)))
    if "untrained" in cohort.baselines:
        title = "Embedding with the untrained encoder"
        baselines["untrained"] = cohort.probe_of(model.untrained(), cohort.every_modality, title)
    if "summaries" in cohort.baselines:
        fixed = Model(FixedSummaries.beside(model.network, cohort.given.lookahead).to(model.device))
        baselines["summaries"] = cohort.probe_of(fixed, cohort.every_modality, "Working out fixed summaries")
    if "band_power" in cohort.baselines:
        baselines["band_power"] = _band_power(cohort, model)
    if "demographics" in cohort.baselines:
        targets = {output.name for output in cohort.task.outputs} if len(cohort.task.outputs) == 1 else set()
        if any(cohort.nights[name].nunique() > 1 for name in {"age", "sex", "site"} - targets):
            baselines["demographics"] = Demographics(cohort.nights, cohort.labelled)
        else:
            cohort.notes.append("There is no demographics baseline: the cohort has no age, sex or site to go by.")
    return baselines


def _band_power(cohort: LabelledCohort, model: Model) -> LinearProbe:
    signals = {name: list(model.network.inputs[name].signals) for name in cohort.every_modality}
    per_night, lookahead = cohort.labelled.task.kind == "night", cohort.given.lookahead

    def extract(night: int, rows: np.ndarray, view: View) -> Features:
        epochs, valid = band_power.band_power(cohort.prepared.read(night), signals, view.lookahead, view.live_gain)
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
            table = np.hstack([values for name, values in columns.items() if name != output.name])
            labels = [row[:, [index]] for row in labelled.labels]
            own = replace(labelled, task=Task("night", (output,)), labels=labels, covariates=table[:, :0])
            self.probes.append(_table_probe(own, table))

    def prepare(self, splits: Sequence[Split]) -> None:
        for probe in self.probes:
            probe.prepare(splits)

    def run(self, splits: Sequence[Split], modalities: Sequence[str], seed: int) -> Result:
        results = [probe.run(splits, modalities, seed).predictions for probe in self.probes]
        return Result({night: dict(ChainMap(*(result[night] for result in results))) for night in results[0]}, None)


def _table_probe(labelled: Labelled, table: np.ndarray) -> LinearProbe:
    """With a row of features for each night."""
    rows = torch.tensor(table)
    store = FeatureStore(
        lambda night, *_: one_row({"table": rows[night]}), labelled.labels, ["table"], rows.shape[1], ""
    )
    return LinearProbe(labelled, store, always=["table"])

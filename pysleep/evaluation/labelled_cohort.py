"""A cohort with its labels and splits, checked before any long work starts."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from pysleep.cohort.naming import MORE_PEOPLE
from pysleep.cohort.scan import scan
from pysleep.cohort.ties import subject_groups
from pysleep.data.cache import Prepared, prepare_cache
from pysleep.data.normaliser import Track
from pysleep.errors import InputError, InputWarning, SkippedNightWarning
from pysleep.evaluation.arguments import BASELINES, Arguments
from pysleep.evaluation.fitting.linear_probe import LinearProbe, frozen_probe
from pysleep.evaluation.fitting.predictors import Predictions
from pysleep.evaluation.report.outcome import Outcome
from pysleep.evaluation.splits import Labelled, Split
from pysleep.inference.columns import covariate_values
from pysleep.inference.model import Model
from pysleep.inference.targets import read_target


class LabelledCohort:
    def __init__(
        self,
        model: Model,
        given: Arguments,
        first_fold_only: bool = False,
        covariates: str | Sequence[str] | None = None,
    ) -> None:
        self.given, self.inputs, self.first_fold_only = given, model.inputs, first_fold_only
        data, test, target = given.data, given.test, given.target
        self.modalities = model.select(given.modalities)
        self.modality_sets = [model.select(names) for names in given.modality_sets]
        model.check_lookahead(given.lookahead)
        self.compared = given.compared()

        sides = [scan(side, modalities=model.inputs) for side in (data, test) if side is not None]
        nights = pd.concat(sides, ignore_index=True)
        self.task, labels, self.notes = read_target(nights, target, covariates)
        self._check_options()
        is_test = nights.index >= len(sides[0])
        nights = nights.assign(_row=nights.index, _person=subject_groups(nights, is_test), _test=is_test)
        self.has_test = test is not None
        nights["_place"] = np.concatenate([np.arange(len(side)) for side in sides])
        self._keep(nights, [np.isfinite(each).any() for each in labels], labels, "have no usable label")

        self.prepared = prepare_cache(self.nights, model.inputs, given.cache)
        self.scratch = self.prepared.folder
        if len(self.prepared.failures):
            self.notes.append(
                f"{len(self.prepared.failures)} labelled nights gave no usable signal, and were left out."
            )
        held = _held(model, self.prepared)
        for names in (self.modalities, *self.modality_sets):
            if not held[list(names)].any(axis=None):
                raise InputError(f"No labelled night has {' or '.join(names)}.")
        self.modalities = tuple(name for name in self.modalities if held[name].any())
        self.every_modality = model.select([*self.modalities, *(name for each in self.modality_sets for name in each)])
        if self.task.kind != "night":
            for row, epochs in zip(self.prepared.nights["_row"], self.prepared.epochs, strict=True):
                missing = ((0, max(0, epochs - len(labels[row]))), (0, 0))
                labels[row] = np.pad(labels[row][:epochs], missing, constant_values=np.nan)
        usable = held[list(self.modalities)].any(axis=1)
        self._keep(self.prepared.nights, usable.tolist(), labels, f"have no usable {' or '.join(self.modalities)}")
        if not usable.all():
            self.prepared = prepare_cache(self.nights, model.inputs, given.cache)
        _refuse_shared_signals(self.nights, self.prepared.keys)
        self._held = held[usable.to_numpy()]
        if (people := self.people(self.nights.index)) < (ids := self.nights["subject"].nunique()):
            self.notes.append(f"The {ids} subject ids count as {people} people, since some share a night or an id.")

    def scorable(self, splits: Sequence[Split], modalities: Sequence[str]) -> list[Split]:
        """Less the test nights that share no modality with their training side, which no method is then scored on."""
        held, narrowed = self._held[list(modalities)].to_numpy(), []
        for train, test in splits:
            if not held[train].any():
                by_site = self.given.folds == "site"
                split = f"the fold that tests site {self.nights['site'][test[0]]!r}" if by_site else "a split"
                raise InputError(
                    f"No training night of {split} has {' or '.join(modalities)}. "
                    "Choose other modalities, or split the nights in another way."
                )
            narrowed.append(Split(train, test[(held[test] & held[train].any(0)).any(1)]))
        return [split for split in narrowed if len(split.test)]

    def tell_of_unscorable(self, planned: Sequence[Split], scorable: Sequence[Split]) -> None:
        if not scorable:
            raise InputError(
                f"No test night has any of {', '.join(self.modalities)} in common with its training nights. "
                "Choose other modalities, or split the nights in another way."
            )
        wanted, kept = (np.concatenate([split.test for split in splits]) for splits in (planned, scorable))
        if len(lost := self.nights.iloc[np.setdiff1d(wanted, kept)]):
            self.notes.append(
                f"{len(lost)} of {len(wanted)} test nights share no modality with their training nights, "
                "and were left out."
            )
            warnings.warn(f"{self.notes[-1]} The first is {lost['path'].iloc[0]}.", SkippedNightWarning, stacklevel=4)

    def splits(self, seed: int, fraction: float = 1.0) -> list[Split]:
        labelled, folds = self.labelled, self.given.folds
        if self.has_test:
            is_test = self.nights["_test"].to_numpy()
            splits = [Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))]
        elif folds == "site":
            splits = labelled.leave_one_site_out()
        else:
            splits = labelled.folds(int(folds or 5), seed)[: 1 if self.first_fold_only else None]
        return [Split(labelled.draw(train, fraction, seed), test) for train, test in splits]

    def probe_of(self, model: Model, modalities: Sequence[str], title: str) -> LinearProbe:
        """A linear probe on this cohort's nights, for any model."""
        prepared = self.prepared
        if model.inputs != self.inputs:
            prepared = prepare_cache(self.nights, model.inputs, self.given.cache)
        places = dict(zip(prepared.nights["_row"], prepared.nights.index, strict=True))
        return frozen_probe(
            model,
            self.labelled,
            partial(_open, prepared, [places.get(row) for row in self.nights["_row"]]),
            modalities,
            fusion=self.given.fusion or model.config.fusion,
            lookahead=self.given.lookahead,
            title=title,
            folder=self.scratch,
        )

    def outcome(self, predictions: Predictions) -> Outcome:
        return Outcome(self.labelled, predictions, self.given.trim_wake, not (self.has_test or self.first_fold_only))

    def row(self, night: int) -> pd.Series:
        """As `scan` gave it."""
        return self.nights.iloc[night].drop(["_row", "_person", "_test", "_place"])

    def seen_by(self, model: Model, nights: np.ndarray) -> int:
        """How many of these nights' people trained the model, under these ids or others."""
        person = self.labelled.person
        theirs = np.isin(person, person[nights])
        return len(set(person[theirs][model.subjects.knows(self.nights[theirs])]))

    def people(self, nights: np.ndarray) -> int:
        return len(set(self.labelled.person[nights]))

    def _check_options(self) -> None:
        given, kind = self.given, self.task.kind
        if given.trim_wake is not None and kind != "stage":
            raise InputError("trim_wake applies to sleep stages only.")
        if given.lookahead is not None and kind == "night":
            raise InputError("lookahead applies to stages and events, not to one value a night.")
        possible = [name for name in BASELINES if kind == "night" or name != "demographics"]
        if isinstance(asked := given.baselines, bool):
            asked = possible if asked else ()
        self.baselines = [asked] if isinstance(asked, str) else list(asked)
        for name in set(self.baselines) - set(possible):
            raise InputError(f"There is no baseline {name!r} for this target. There are: {', '.join(possible)}.")

    def _keep(self, nights: pd.DataFrame, kept: list[bool], labels: list[np.ndarray], reason: str) -> None:
        """Narrow the cohort to these nights, and check that every split still makes sense."""
        self.nights = nights[np.array(kept)].reset_index(drop=True)
        person = np.unique(self.nights["_person"], return_inverse=True)[1]
        site, covariates = pd.factorize(self.nights["site"])[0], covariate_values(self.nights, self.task.covariates)
        self.labelled = Labelled(self.task, [labels[row] for row in self.nights["_row"]], person, site, covariates)
        dropped = f"{len(nights) - len(self.nights)} of {len(nights)} nights {reason}"
        try:
            self._check_splits()
        except InputError as error:
            raise InputError(str(error) if all(kept) else f"{error} ({dropped}.)") from None
        if not all(kept):
            self.notes.append(f"{dropped}, and were left out.")
            first = nights["path"][~np.array(kept)].iloc[0]
            warnings.warn(f"{self.notes[-1]} The first is {first}.", InputWarning, stacklevel=4)

    def _check_splits(self) -> None:
        nights, labelled, folds = self.nights, self.labelled, self.given.folds
        if self.has_test:
            if nights["_test"].nunique() < 2:
                raise InputError(f"No {'training' if nights['_test'].any() else 'test'} night is left.")
        elif (people := len(set(labelled.person))) < (2 if folds is None or folds == "site" else int(folds)):
            raise InputError(f"Too few subjects to split: {people}. Give fewer folds=, or a test= set. {MORE_PEOPLE}")
        elif folds == "site" and (nights["site"].isna().any() or nights["site"].nunique() < 2):
            raise InputError("folds='site' needs a site for every night, and at least two sites.")
        else:
            labelled.require_variety(np.arange(len(nights)), "in the cohort")
        for train, _ in self.splits(self.given.seed):
            labelled.require_variety(train, "on the training side of a split")


def _refuse_shared_signals(nights: pd.DataFrame, keys: list[str]) -> None:
    """Files that a scan tells apart can still give the model the same signals."""
    content, is_test = pd.Series(keys), nights["_test"]
    for path in nights["path"][is_test & content.isin(content[~is_test])]:
        raise InputError(f"The signals of the test night {path} are in the training data too. Leave one of them out.")


def _held(model: Model, prepared: Prepared) -> pd.DataFrame:
    """Which nights have a usable epoch of which modality."""
    return pd.DataFrame({each.name: prepared.usable_epochs(each) > 0 for each in model.inputs})


def _open(prepared: Prepared, places: list[int | None], night: int) -> dict[str, Track]:
    place = places[night]
    return {} if place is None else prepared.read(place)

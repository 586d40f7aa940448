"""A linear head on frozen features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from pysleep.data.normaliser import Track
from pysleep.errors import InputError
from pysleep.evaluation.fitting.linear import ALONE_WEIGHT, Rows, fit_head
from pysleep.evaluation.fitting.predictors import Fitted, HeadFitter, Predictions
from pysleep.evaluation.fitting.store import FeatureStore, View
from pysleep.evaluation.splits import Labelled, Split
from pysleep.inference.features import Encoded, Features
from pysleep.inference.model import Model
from pysleep.models.heads import Head

# A head also learns from this share of the epochs in windows that end there, as a live stream's do.
LIVE_SAMPLE = View(lookahead=0, stride=4, whole_night_gain=True)
_MOST_DESCRIBED = 8000  # epochs: enough to tell how features are spread

Opener = Callable[[int], Mapping[str, Track]]


@dataclass(frozen=True)
class LinearProbe(HeadFitter):
    labelled: Labelled
    store: FeatureStore
    fusion: str = "concat"
    train_views: tuple[View, ...] = (View(),)
    test_view: View = View()  # noqa: RUF009
    alone_weight: float = ALONE_WEIGHT
    always: Sequence[str] = ()  # modalities of its own, whichever are asked for

    def prepare(self, splits: Sequence[Split]) -> None:
        training = [(night, view) for split in splits for night in split.train.tolist() for view in self.train_views]
        self.store.fill(training + [(night, self.test_view) for split in splits for night in split.test.tolist()])

    def fit(self, nights: np.ndarray, modalities: Sequence[str], seed: int, hidden: int = 0) -> Fitted:
        """The head gives no weight to the first `hidden` features."""
        self.prepare([Split(nights, nights[:0])])
        store, labelled, modalities = self.store, self.labelled, self.always or modalities
        parts = [(night, view) for night in nights.tolist() for view in self.train_views]
        counts = np.array([[store.count(*part, name) for name in modalities] for part in parts])
        # A modality that no training night has would vote at random, so the head does without it.
        held = [name for name, count in zip(modalities, counts.sum(0), strict=True) if count]
        if not held:
            raise InputError(f"No training night has a labelled, usable epoch of {', '.join(modalities)}.")
        folds = labelled.inner_folds(nights, 5 if labelled.task.kind == "night" else 3, seed)

        def read() -> Iterator[Rows]:
            for night, view in parts:
                features, present, rows = store.read(night, view, held)
                features[..., :hidden] = 0
                labels, fold = map(torch.from_numpy, (labelled.labels[night][rows], folds[night][rows]))
                yield Rows(features, present, labels, fold, self._covariates(night).expand(len(rows), -1))

        head = Head(labelled.task, held, store.width, self.fusion)
        by_person = labelled.folds_by_person(nights)
        return Fitted(head, penalties=fit_head(head, read, int(counts.max(1).sum()), by_person, self.alone_weight))

    def features(self, fitted: Fitted, nights: np.ndarray) -> dict[str, torch.Tensor]:
        names, view = fitted.head.modalities, self.train_views[0]
        self.store.fill((night, view) for night in nights.tolist())
        every = -(-sum(len(self.labelled.labels[night]) for night in nights) // _MOST_DESCRIBED)
        rows: dict[str, list[torch.Tensor]] = {name: [] for name in names}
        for night in nights.tolist():
            for name, features, present in zip(names, *self.store.read(night, view, names)[:2], strict=True):
                rows[name].append(features[present][::every].clone())
        return {name: torch.cat(parts) for name, parts in rows.items()}

    @torch.no_grad()
    def predict(self, fitted: Fitted, nights: np.ndarray) -> Predictions:
        self.prepare([Split(nights[:0], nights)])
        predictions: Predictions = {}
        for night in nights.tolist():
            features, present, rows = self.store.read(night, self.test_view, fitted.head.modalities)
            length = len(self.labelled.labels[night])
            own = {each.name: np.full((length, each.width), np.nan, np.float32) for each in fitted.head.task.outputs}
            if len(rows):
                predicted = fitted.head.predict(features.transpose(0, 1), present.T, self._covariates(night))
                for name, values in predicted.items():
                    own[name][rows] = values.numpy()
            predictions[night] = own
        return predictions

    def _covariates(self, night: int) -> torch.Tensor:
        return torch.tensor(self.labelled.covariates[[night]], dtype=torch.float32)


def frozen_probe(
    model: Model,
    labelled: Labelled,
    open_night: Opener,
    modalities: Sequence[str],
    *,
    fusion: str,
    lookahead: int | None = None,
    title: str = "",
    folder: Path | None = None,
) -> LinearProbe:
    """A linear probe on a model's features."""
    per_night = labelled.task.kind == "night"

    @lru_cache(1)  # a night's views come one after another
    def encoded(night: int, live_gain: bool) -> Encoded:
        return model.encode(open_night(night), modalities, live_gain)

    def extract(night: int, rows: np.ndarray, view: View) -> Features:
        if not per_night:
            return model.epoch_features(encoded(night, view.live_gain), view.lookahead, rows, view.stride)
        return one_row(model.night_features(open_night(night), modalities))

    store = FeatureStore(extract, labelled.labels, modalities, model.network.feature_width, title, folder)
    return LinearProbe(labelled, store, fusion, (View(),) if per_night else (View(), LIVE_SAMPLE), View(lookahead))


def one_row(vectors: Mapping[str, torch.Tensor]) -> Features:
    """A night's summaries, as the features of its one row of labels."""
    present = torch.ones(1, dtype=torch.bool)
    return Features({name: vector[None] for name, vector in vectors.items()}, dict.fromkeys(vectors, present))

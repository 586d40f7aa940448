"""Fitting a head to frozen features: penalised softmax, least squares or Cox, in bounded memory and linear time."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from pysleep.errors import InputError
from pysleep.models.fusion import Fusion
from pysleep.models.heads import Head, Output

# Ridge penalties on the mean loss, from the strongest down.
PENALTIES = 16 / 4.0 ** np.arange(11)
# Other hours of the same person flatter a weak penalty, so it must then win by more.
_LEAST_GAIN_OVER_PEOPLE, _LEAST_GAIN_OVER_TIME = 0.001, 0.04
# Each modality must also predict alone, with this weight in the loss, so that the head survives missing sensors.
ALONE_WEIGHT = 0.25
# The penalty is chosen on a sample of this many rows. The last fit sees every row.
SAMPLE_ROWS = 30_000
_MEMORY_BYTES = 2 * 2**30
_STEPS_IN_MEMORY, _STEPS_FROM_DISK = 60, 12
# A looser fit is in effect penalised more, and would flatter the weak penalties.
_TOLERANCE_TO_CHOOSE, _TOLERANCE = 5e-5, 5e-6
_CLEARLY_WORSE = 1.01
_GATE_UNIT = 3.0  # about one over the root of the loss's curvature along the gate


class Rows(NamedTuple):
    features: Tensor  # (modalities, rows, width)
    present: Tensor  # (modalities, rows)
    labels: Tensor  # (rows, outputs), NaN where unknown
    fold: Tensor  # (rows,) for choosing the penalty
    covariates: Tensor  # (rows, values)

    def take(self, index: Tensor) -> "Rows":
        if index.dtype == torch.bool and index.all():
            return self
        return Rows(self.features[:, index], self.present[:, index], *(part[index] for part in self[2:]))

    def by_column(self) -> "Rows":
        """The same, with each feature's rows together in memory. Products with a few outputs are then quicker."""
        return self._replace(features=self.features.mT.contiguous().mT)


# Between steps, SciPy's idle threads would spin on the cores that torch needs, and triple the time.
@threadpool_limits.wrap(limits=1, user_api="blas")
@torch.enable_grad()
def fit_head(
    head: Head, read: Callable[[], Iterable[Rows]], rows: int, folds_by_person: bool, alone_weight: float
) -> dict[str, float]:
    """Fit `head` in place, and give each output's ridge penalty.

    `read` gives about `rows` training rows in parts, and may be called many times.
    """
    share = min(1, SAMPLE_ROWS / rows)
    generator = torch.Generator().manual_seed(0)
    sample = _joined([part.take(torch.rand(len(part.fold), generator=generator) < share) for part in read()])
    _measure(head, sample)

    def standardised(part: Rows) -> Rows:
        part.features.sub_(head.mean.unsqueeze(1)).div_(head.spread.unsqueeze(1))
        return part._replace(
            labels=head.standard_labels(part.labels), covariates=head.standard_covariates(part.covariates)
        )

    sample = standardised(sample)
    sample.features.mul_(sample.present.unsqueeze(-1))
    axes = _principal_axes(sample, shared=len(head.fusion.weight) == 1)
    fits_in_memory = 4 * rows * head.mean.numel() <= _MEMORY_BYTES
    groups = _grouped(read()) if share < 1 and fits_in_memory else []
    kept = [standardised(_joined(group)).by_column() for group in groups]

    penalties = {}
    for index, output in enumerate(head.task.outputs):

        def known(part: Rows, index: int = index) -> Rows:
            return part._replace(labels=part.labels[:, index]).take(part.labels[:, index].isfinite())

        fit = _Fit(head.fusions[index], head.slopes[index] if head.slopes else None, output, axes, alone_weight)
        own = known(sample)
        if len(own.labels) == 0:
            raise InputError(
                f"No training night has both a label of {output.name!r} and {' or '.join(head.modalities)}."
            )
        penalty = _choose_penalty(fit, own, _LEAST_GAIN_OVER_PEOPLE if folds_by_person else _LEAST_GAIN_OVER_TIME)
        fit.solve_in_memory(own.by_column(), penalty, _TOLERANCE)
        # More epochs from the same people need less of a penalty, though not in proportion.
        penalties[output.name] = penalty * share**0.5
        if share < 1:
            fit.solve(
                lambda: map(known, kept or map(standardised, read())),
                round(len(own.labels) / share),
                penalties[output.name],
                _STEPS_IN_MEMORY if kept else _STEPS_FROM_DISK,
                _TOLERANCE,
            )
    return penalties


class _Fit:
    """One output's optimisation. L-BFGS works along the features' principal axes, where few steps are needed."""

    def __init__(
        self, fusion: Fusion, slopes: Tensor | None, output: Output, axes: tuple[Tensor, Tensor], alone_weight: float
    ) -> None:
        self.fusion, self.output, self.axes, self.alone_weight = fusion, output, axes, alone_weight
        self.slopes = slopes  # of the covariates

    def fork(self) -> "_Fit":
        return _Fit(copy.deepcopy(self.fusion), copy.deepcopy(self.slopes), self.output, self.axes, self.alone_weight)

    @torch.no_grad()
    def held_out_error(self, rows: Rows) -> float:
        """For classes, the Brier score: it rewards calibration, and one odd person cannot rule it as in log loss."""
        values = self.fusion.count(self.fusion.vote(rows.features, self.fusion.weight), rows.present)
        values = self._adjusted(values, rows)
        if not self.output.classes:
            return float(self.output.errors(values, rows.labels).sum())
        return float((values.softmax(0) - (rows.labels == torch.arange(len(values))[:, None]).float()).square().sum())

    def solve_in_memory(self, rows: Rows, penalty: float, tolerance: float) -> None:
        self.solve(lambda: [rows], len(rows.labels), penalty, _STEPS_IN_MEMORY, tolerance)

    def solve(
        self, parts: Callable[[], Iterable[Rows]], rows: int, penalty: float, calls: int, tolerance: float
    ) -> None:
        fusion, (variances, directions) = self.fusion, self.axes
        count, curvature = len(fusion.gate), 0.1 if self.output.classes or self.output.time else 1
        scale = ((curvature * variances + penalty) / len(fusion.weight)).rsqrt().unsqueeze(1)
        units: dict[Tensor, float] = {fusion.bias: (count / curvature) ** 0.5}
        if self.slopes is not None:
            units[self.slopes] = curvature**-0.5
        if count > 1 and self.alone_weight:  # otherwise the weights can do all that these could
            units |= {tensor: _GATE_UNIT for tensor in (fusion.gate, fusion.agreement) if tensor.requires_grad}
        tensors = [fusion.weight, *units]

        @torch.no_grad()
        def place(point: np.ndarray) -> None:
            weight, *others = torch.from_numpy(point).float().split([tensor.numel() for tensor in tensors])
            fusion.weight.copy_((weight.view_as(fusion.weight) * scale) @ directions.mT)
            for (tensor, unit), values in zip(units.items(), others, strict=True):
                tensor.copy_(unit * values.view_as(tensor))

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            place(point)
            total, sums = 0.0, [torch.zeros_like(tensor) for tensor in tensors]
            for turn, part in enumerate(parts()):
                value = self._summed_loss(part)
                if turn == 0:
                    value = value + self._summed_penalty(penalty, rows)
                total += value.item()
                sums = list(map(torch.add, sums, torch.autograd.grad(value, tensors)))
            weight, *others = sums
            gradients = [weight @ directions * scale, *map(torch.mul, others, units.values())]
            return total / rows, parameters_to_vector(gradients).double().numpy() / rows

        start = [fusion.weight @ directions / scale, *(tensor / unit for tensor, unit in units.items())]
        first, limits = parameters_to_vector(start).detach().double(), {"maxfun": calls, "ftol": tolerance, "gtol": 0}
        place(minimize(loss, first.numpy(), jac=True, method="L-BFGS-B", options=limits).x)

    def _summed_loss(self, rows: Rows) -> Tensor:
        votes = self.fusion.vote(rows.features, self.fusion.weight)
        if len(votes) == 1:
            return self.output.errors(self._adjusted(votes[0], rows), rows.labels).sum()
        together = self.output.errors(self._adjusted(self.fusion.count(votes, rows.present), rows), rows.labels).sum()
        if not self.alone_weight:
            return together
        alone = (self.output.errors(self._adjusted(votes, rows), rows.labels) * rows.present).sum() / len(votes)
        return (1 - self.alone_weight) * together + self.alone_weight * alone

    def _adjusted(self, values: Tensor, rows: Rows) -> Tensor:
        return values if self.slopes is None else values + self.slopes @ rows.covariates.T

    def _summed_penalty(self, penalty: float, rows: int) -> Tensor:
        """A ridge on the weights as they act, after the gate, so that the gate is no way round it."""
        fusion, count = self.fusion, len(self.fusion.gate)
        squares = fusion.weight.square().sum((1, 2))
        # A light pull on the rest keeps an absent class, or a useless sensor, at a finite place.
        prior = 0.01 * fusion.bias.square().mean()
        if count > 1:
            shares = fusion.shares(torch.ones(count, 1, dtype=torch.bool))[:, 0]
            squares = squares * ((1 - self.alone_weight) * shares.square() + self.alone_weight / count)
            prior = prior + fusion.gate.square().mean() + 0.2 * fusion.agreement.square()
        # The few covariates get a standard normal prior. The features' penalty would take their weight from them.
        slopes = 0 if self.slopes is None else self.slopes.square().sum() / 2
        return rows * penalty / 2 * squares.sum() + (1 + 1e-3 * rows) * prior + slopes


def _choose_penalty(fit: _Fit, rows: Rows, least_gain: float) -> float:
    """Weaken the penalty while that lowers the error on held-out folds by the fraction `least_gain`."""
    folds = [(rows.take(rows.fold != fold).by_column(), rows.take(rows.fold == fold)) for fold in rows.fold.unique()]
    if len(folds) < 2:
        return 1.0
    fits = [fit.fork() for _ in folds]
    best, least = 0, np.inf
    # With many rows for each feature, the strongest penalties could win only by the luck of a few people.
    penalties = PENALTIES[max(0.25, 8 * rows.features[:, 0].numel() / len(rows.labels)) >= PENALTIES]
    for turn, penalty in enumerate(penalties):
        error = 0.0
        for (training, held_out), each in zip(folds, fits, strict=True):
            each.solve_in_memory(training, penalty, _TOLERANCE_TO_CHOOSE)
            error += each.held_out_error(held_out)
        if error < (1 - least_gain) * least:
            best, least = turn, error
            fit.fusion.load_state_dict(fits[0].fusion.state_dict())
        elif turn > best + 1 or error > _CLEARLY_WORSE * least:
            break
    return float(penalties[best])


def _measure(head: Head, rows: Rows) -> None:
    for slot, (features, present) in enumerate(zip(rows.features, rows.present, strict=True)):
        if present.any():
            head.mean[slot], head.spread[slot] = _mean_and_spread(features[present])
    for index, (output, labels) in enumerate(zip(head.task.outputs, rows.labels.T, strict=True)):
        if not (output.classes or output.time):
            head.label_mean[index], head.label_spread[index] = _mean_and_spread(labels[labels.isfinite()])
    for index, values in enumerate(rows.covariates.T):
        if values.isfinite().any():
            head.covariate_mean[index], head.covariate_spread[index] = _mean_and_spread(values[values.isfinite()])


def _mean_and_spread(values: Tensor) -> tuple[Tensor, Tensor]:
    mean = values.mean(0)
    spread = (values - mean).square_().mean(0).sqrt()
    return mean, torch.where(spread > 1e-6 * (1 + mean.abs()), spread, 1)


def _principal_axes(rows: Rows, shared: bool) -> tuple[Tensor, Tensor]:
    features = rows.features[:, :: max(1, len(rows.fold) // 8000)]
    covariance = features.mT @ features / features.shape[1]
    variances, directions = torch.linalg.eigh((covariance.mean(0, keepdim=True) if shared else covariance).double())
    return variances.clamp(min=0).float(), directions.float()


def _joined(parts: Sequence[Rows]) -> Rows:
    features, present, *others = zip(*parts, strict=True)
    return Rows(torch.cat(features, 1), torch.cat(present, 1), *map(torch.cat, others))


def _grouped(parts: Iterable[Rows]) -> Iterator[list[Rows]]:
    """Nights in groups that are large enough for the cost of a call not to matter."""
    group: list[Rows] = []
    for part in parts:
        group.append(part)
        if sum(len(each.fold) for each in group) >= 8192:
            yield group
            group = []
    if group:
        yield group

"""L-BFGS for problems that are already well scaled.

Each evaluation can be a pass over a cohort. The libraries' line searches spend several on finding the scale, where
here a unit step is nearly always right.
"""

from collections import deque
from collections.abc import Callable

from torch import Tensor

_HISTORY = 10


def minimise(function: Callable[[Tensor], tuple[float, Tensor]], point: Tensor, calls: int, tolerance: float) -> Tensor:
    """`function` gives a value and its gradient. Stops when a step promises less than `tolerance`."""
    history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=_HISTORY)
    value, gradient = function(point)
    step = -gradient
    for _ in range(calls - 1):
        slope = float(step @ gradient)
        if not -slope > tolerance:
            break
        new_value, new_gradient = function(point + step)
        if not new_value <= value + 1e-4 * slope:  # NaN too
            parabola = -slope / (2 * (new_value - value - slope))
            step = step * (parabola if parabola > 0.1 else 0.1)
            continue
        change = new_gradient - gradient
        if (curvature := float(step @ change)) > 0:
            history.append((step, change, curvature))
        point, value, gradient = point + step, new_value, new_gradient
        step = -_newton_step(gradient, history)
    return point


def _newton_step(gradient: Tensor, history: deque[tuple[Tensor, Tensor, float]]) -> Tensor:
    result, weights = gradient.clone(), []
    for step, change, curvature in reversed(history):
        weights.append(float(step @ result) / curvature)
        result.sub_(change, alpha=weights[-1])
    if history:
        _, change, curvature = history[-1]
        result *= curvature / float(change @ change)
    for step, change, curvature in history:
        result.add_(step, alpha=weights.pop() - float(change @ result) / curvature)
    return result

"""Mean absolute error over the masked positions."""

import torch
from torch import Tensor


def masked_l1(
    prediction: Tensor, target: Tensor, mask: Tensor, backend: str = "auto", reduction: str = "mean"
) -> Tensor:
    exact = torch.promote_types(prediction.dtype, torch.float32)
    total = (prediction.to(exact) - target.to(exact)).where(mask[..., None], 0).abs().sum() / prediction.shape[-1]
    return total if reduction == "sum" else total / mask.sum().clamp(min=1)

"""InfoNCE with weighted negatives."""

import torch
from torch import Tensor
from torch.nn import functional


def weighted_info_nce(
    a: Tensor,
    b: Tensor,
    temperature: float,
    log_weight: Tensor | None = None,
    valid: Tensor | None = None,
    key_valid: Tensor | None = None,
    offset: int = 0,
    symmetric: bool = False,
    reduction: str = "mean",
    backend: str = "auto",
) -> Tensor:
    rows = a.shape[0]
    valid = a.new_ones(a.shape[:2], dtype=torch.bool) if valid is None else valid
    if key_valid is None:
        key_valid = valid if b.shape[0] == rows else b.new_ones(b.shape[:2], dtype=torch.bool)
    counted = (valid & key_valid[offset : offset + rows]).T
    exact = torch.promote_types(a.dtype, torch.float32)
    a, b = (
        functional.normalize(x.to(exact).where(ok[..., None], 0), dim=-1).transpose(0, 1)
        for x, ok in ((a, valid), (b, key_valid))
    )

    def one_way(anchors: Tensor, keys: Tensor, usable: Tensor) -> Tensor:
        logits = (anchors / temperature @ keys.mT).to(exact)
        if log_weight is not None:
            logits = logits + log_weight
        logits = logits.where(usable.T[:, None] | ~counted[..., None], -torch.inf)
        return -logits.log_softmax(-1).diagonal(offset, 1, 2).where(counted, 0).sum()

    total = one_way(a, b, key_valid)
    if symmetric:
        total = (total + one_way(b, a, valid)) / 2
    return total if reduction == "sum" else total / counted.sum().clamp(min=1)

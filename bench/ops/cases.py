"""What the ops are timed on, and beside what."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.functional import scaled_dot_product_attention

from pysleep import ops
from pysleep.ops.masked_l1 import reference as l1_reference
from pysleep.ops.weighted_info_nce import reference as info_nce_reference
from tests.ops import stock


@dataclass(frozen=True)
class Setup:
    inputs: list[torch.Tensor]
    ours: Callable  # (*inputs, backend=)
    baselines: dict[str, Callable]  # on a GPU, each is compiled
    autotuned: tuple[str, ...]  # those that are also compiled with max-autotune
    bytes: float  # with `flops`, the least that any implementation must do
    flops: float = 0


@dataclass(frozen=True, kw_only=True)
class Case:
    used_by: str = ""  # the training step that makes this very call
    target: float | None = None  # the least speed-up wanted over the fastest baseline
    device: str = "cuda"

    def __str__(self):
        return ", ".join(filter(None, [self.describe(), self.used_by, "GPU" if self.device == "cuda" else "CPU"]))

    def random(self, *shape, trained=True):
        """bfloat16 on a GPU and float32 on a CPU, as in training."""
        dtype = torch.bfloat16 if self.device == "cuda" else torch.float32
        return torch.randn(shape, dtype=dtype, device=self.device, requires_grad=trained)

    def mask(self, *shape, share):
        return torch.rand(shape, device=self.device) < share


def sdpa(q, k, v, key_valid):
    return scaled_dot_product_attention(q, k, v, None if key_valid is None else key_valid[:, None, None])


def sdpa_on(backend):
    def attend(q, k, v, key_valid):
        with sdpa_kernel(backend):
            return sdpa(q, k, v, key_valid)

    return attend


def flex(q, k, v, key_valid):
    def shut_out(score, sequence, head, query, key):
        return torch.where(key_valid[sequence, key], score, -torch.inf)

    return flex_attention(q, k, v, None if key_valid is None else shut_out)


@dataclass(frozen=True)
class Attention(Case):
    shape: tuple[int, int, int, int]  # (B, T, H, D)
    masked: bool = False

    def describe(self):
        return f"attention {self.shape}{' masked' * self.masked}"

    def set_up(self):
        batch, length, heads, size = self.shape
        qkv = self.random(batch, length, 3, heads, size)
        key_valid = self.mask(batch, length, share=0.9) if self.masked else None
        table = stock.angles(length, size, qkv.dtype, self.device)
        kinds = {"plain": stock.plain_attention, "SDPA": sdpa}
        if self.device == "cuda":
            kinds = {
                "plain": stock.plain_attention,
                "cuDNN SDPA": sdpa_on(SDPBackend.CUDNN_ATTENTION),
                "efficient SDPA": sdpa_on(SDPBackend.EFFICIENT_ATTENTION),
                **({} if self.masked else {"flash SDPA": sdpa_on(SDPBackend.FLASH_ATTENTION)}),  # it takes no mask
                "FlexAttention": flex,
            }

        def ours(qkv, backend):
            return ops.rotary_attention(qkv, key_valid, backend).flatten(2)  # as the output projection takes it

        def baseline(attend, qkv):
            return stock.rotary_attention(qkv, key_valid, attend, table).flatten(2)

        baselines = {name: partial(baseline, attend) for name, attend in kinds.items()}
        work = 11 * qkv.nbytes / 3, 12 * math.prod(self.shape) * length
        return Setup([qkv], ours, baselines, ("cuDNN SDPA", "plain"), *work)


@dataclass(frozen=True)
class InfoNCE(Case):
    shape: tuple[int, int, int]  # (B, T, D)
    keys: int | None = None
    weighted: bool = False
    symmetric: bool = False

    def describe(self):
        keys = f" x {self.keys} keys" if self.keys else ""
        return f"InfoNCE {self.shape}{keys}{' weighted' * self.weighted}{' symmetric' * self.symmetric}"

    def set_up(self):
        rows, length, size = self.shape
        keys = self.keys or rows
        a, b, key_valid = self.random(*self.shape), self.random(keys, length, size), self.mask(keys, length, share=0.9)
        log_weight = torch.randn(rows, keys, device=self.device) if self.weighted else None
        settings = {"temperature": 0.1, "log_weight": log_weight, "valid": key_valid[:rows], "key_valid": key_valid}
        settings |= {"offset": 0, "symmetric": self.symmetric}

        def reference(a, b):
            with torch.autocast("cuda", torch.bfloat16):
                return info_nce_reference(a, b, mean=True, **settings)

        baselines = {"stock": partial(stock.weighted_info_nce, **settings)}
        if self.device == "cuda":
            baselines["reference"] = reference
        work = 3 * (a.nbytes + b.nbytes), 6 * rows * keys * length * size
        return Setup([a, b], partial(ops.weighted_info_nce, **settings), baselines, tuple(baselines), *work)


@dataclass(frozen=True)
class MaskedL1(Case):
    shape: tuple[int, ...]
    share: float = 0.5  # of the positions that are masked

    def describe(self):
        return f"masked L1 {self.shape} {self.share:.0%} masked"

    def set_up(self):
        inputs = [self.random(*self.shape), self.random(*self.shape, trained=False)]
        mask = self.mask(*self.shape[:-1], share=self.share)
        baselines = {"stock": partial(stock.masked_l1, mask=mask)}
        if self.device == "cuda":
            baselines["reference"] = partial(l1_reference, mask=mask)
        moved = (2 * self.share + 1) * inputs[0].nbytes  # the masked part of each input in, and a whole gradient out
        return Setup(inputs, partial(ops.masked_l1, mask=mask), baselines, tuple(baselines), moved)


# tests/cuda/path_checks.py holds these to the calls that the recipes really make.
IN_TRAINING = [
    Attention((4320, 29, 8, 32), used_by="omnisleep base", target=2),
    Attention((4320, 7, 8, 32), used_by="omnisleep base", target=2),
    Attention((24, 180, 8, 32), masked=True, used_by="omnisleep base", target=1.5),
    Attention((640, 121, 16, 48), masked=True, used_by="sleep2vec base", target=1.5),
    Attention((4032, 15, 2, 32), used_by="hybrid small", target=2),
    Attention((64, 63, 2, 32), masked=True, used_by="hybrid small", target=2),
    InfoNCE((4320, 5, 128), used_by="omnisleep base", target=2),
    InfoNCE((4320, 1, 128), symmetric=True, used_by="omnisleep base", target=2),
    InfoNCE((320, 120, 128), weighted=True, symmetric=True, used_by="sleep2vec base", target=2),
    InfoNCE((63, 704, 32), used_by="hybrid small", target=2),
    MaskedL1((5, 24, 180, 256), used_by="omnisleep base", target=1.5),
    MaskedL1((64, 63, 9, 80), share=0.9, used_by="hybrid small", target=1.5),
]
OTHERS = [
    Attention((1024, 60, 16, 64), target=2),
    Attention((320, 121, 16, 48), target=1.5),
    Attention((48, 256, 16, 48), masked=True, target=1),
    Attention((12, 1536, 16, 48), target=1),
    Attention((12, 1536, 16, 48), masked=True, target=1),
    InfoNCE((4320, 1, 128), keys=17280),
    MaskedL1((5, 480, 180, 256), target=1.5),
]
ON_CPU = [
    Attention((720, 10, 4, 16), device="cpu"),
    Attention((360, 29, 8, 32), device="cpu"),
    Attention((8, 180, 8, 32), masked=True, device="cpu"),
    InfoNCE((1440, 1, 128), device="cpu"),
    InfoNCE((64, 120, 128), weighted=True, symmetric=True, device="cpu"),
    MaskedL1((5, 8, 180, 256), device="cpu"),
]

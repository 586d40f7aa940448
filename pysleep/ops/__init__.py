"""The fused operations. Each op's module holds its checks, its torch reference and its dispatch."""

from .masked_l1 import masked_l1
from .rotary_attention import rotary_attention
from .weighted_info_nce import weighted_info_nce

__all__ = ["masked_l1", "rotary_attention", "weighted_info_nce"]

"""Epoch encoders, the RoFormer, fusion and heads, as plain modules."""

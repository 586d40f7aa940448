"""Triton kernels and their launchers. They trust their inputs: `pysleep.ops` checks them first."""

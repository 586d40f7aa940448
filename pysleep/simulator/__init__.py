"""Simulated nights, written as real EDF+ files. They exercise the pipeline; they prove nothing about real sleep."""

from pysleep.simulator.cohort import simulate

__all__ = ["simulate"]

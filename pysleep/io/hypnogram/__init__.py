"""A night's stages, with their statistics, plot and exports."""

from pysleep.io.hypnogram.classes import STAGES, UNSCORED
from pysleep.io.hypnogram.hypnogram import Hypnogram

__all__ = ["STAGES", "UNSCORED", "Hypnogram"]

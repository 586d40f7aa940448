"""A night's stages, with their statistics, plot and exports."""

from pysleep.hypnogram.classes import STAGES, UNSCORED
from pysleep.hypnogram.hypnogram import Hypnogram

__all__ = ["STAGES", "UNSCORED", "Hypnogram"]

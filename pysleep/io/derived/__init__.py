"""Signals that are worked out from others: beats, breathing and levels."""

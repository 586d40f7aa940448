"""Recordings to named signals. No torch."""

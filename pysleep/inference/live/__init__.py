"""Scoring as the samples arrive: beds, their timelines, and wards."""

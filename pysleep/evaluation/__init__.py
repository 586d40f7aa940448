"""Probes, fine-tuning, baselines, metrics and reports."""

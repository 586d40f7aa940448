"""Fitting heads: frozen features, linear probes and fine-tuning."""

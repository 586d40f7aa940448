"""Cohorts: manifests, splits, the cache, the normaliser, window sampling, the simulator."""

"""The cache, the normaliser, windows and batches."""

"""A small reader for each format of hypnogram. Start at `choosing`."""

"""A reader for each format of recording. Start at `opening`."""

"""One signal of a file, in epochs of a second."""

import numpy as np

from pysleep.io.recordings.edf import read_epochs


def read(path, signal, epoch_seconds=1, **options):
    epochs = read_epochs(path, {"x": signal}, epoch_seconds, **options)
    return epochs.signals["x"], epochs.valid["x"]


def invalid(path, signal, epoch_seconds=1):
    return np.flatnonzero(~read(path, signal, epoch_seconds)[1]).tolist()

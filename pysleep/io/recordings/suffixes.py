"""Which files are recordings, going by their names."""

import re

from pysleep.io.recordings.mne_recording import MNE_SUFFIXES

EDF_SUFFIXES = (".edf", ".bdf", ".rec")
WFDB_SUFFIX = ".hea"
RECORDING_SUFFIXES = (*EDF_SUFFIXES, ".edf.gz", ".bdf.gz", ".rec.gz", WFDB_SUFFIX, *MNE_SUFFIXES)

# Formats that are not read. A scan lists them with that problem, so that no night goes missing unseen.
FOLDER_SUFFIXES = (".ebm", ".ndf", ".slp", ".dcm")  # of formats that keep a night as a folder of such files
CONTAINER_SUFFIXES = (".h5", ".hdf5", ".mat")  # which as often hold something made from a recording
UNREAD_SUFFIXES = (
    *FOLDER_SUFFIXES,
    *CONTAINER_SUFFIXES,
    *(".acq", ".cdt", ".cnt", ".e", ".eeg", ".egi", ".erd", ".gdf", ".lay", ".mefd", ".mff", ".ns2", ".ns3", ".ns5"),
    *(".nwb", ".nxe", ".smr", ".smrx", ".trc", ".xdf"),
    *(edf + packed for edf in EDF_SUFFIXES for packed in (".zip", ".bz2", ".xz", ".zst", ".7z")),
)

# MNE's names for what is no recording, and for the later parts of a long one.
_OTHER_FIF = re.compile(
    r"([-_](epo|ave|ica|eve|annot|cov|fwd|inv|trans|src|proj)|(raw|eeg)-\d+|_split-(?!01)\d+_\w+)\.fif"
)


def is_named_recording(name: str) -> bool:
    return name.lower().endswith(RECORDING_SUFFIXES) and not _OTHER_FIF.search(name)

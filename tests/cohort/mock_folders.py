"""Tiny recordings and annotation files for mock cohorts. Each recording has its own samples unless given a seed."""

import zlib

import edfio
import numpy as np

STAGES = ("W", "N1", "N2", "REM")


def write_night(path, labels=("C4-M1",), seed=None, dead=(), stages=(), epochs=4, rate=64):
    """`labels` is a sequence, or a mapping to rates. `dead` holds labels or positions."""
    rng = np.random.default_rng(zlib.crc32(str(path).encode()) if seed is None else seed)
    signals = []
    for position, label in enumerate(labels):
        own_rate = labels[label] if isinstance(labels, dict) else rate
        is_dead = label in dead or position in dead
        samples = np.zeros(epochs * 30 * own_rate) if is_dead else rng.uniform(60, 99, epochs * 30 * own_rate)
        signals.append(
            edfio.EdfSignal(samples, own_rate, label=label, physical_dimension="uV", physical_range=(-500, 500))
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    edfio.Edf(signals, annotations=_annotations(stages) or None).write(path)
    return path


def write_stages(path):
    """STAGES in the format that the file's name calls for."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".edf":
        edfio.Edf([], annotations=_annotations(STAGES)).write(path)
    elif path.suffix == ".xml":
        stages = "".join(f"<SleepStage>{code}</SleepStage>" for code in (0, 1, 2, 5))
        path.write_text(
            f"<CMPStudyConfig><EpochLength>30</EpochLength><SleepStages>{stages}</SleepStages></CMPStudyConfig>"
        )
    elif path.suffix == ".tsv":
        path.write_text("onset\tduration\tstage\n" + "".join(f"{30 * n}\t30\t{s}\n" for n, s in enumerate(STAGES)))
    else:
        path.write_text("\n".join(STAGES))
    return path


def write_folder(root, *recordings, stages=()):
    for name in recordings:
        write_night(root / name)
    for name in stages:
        write_stages(root / name)
    return root


def by_file(nights, column, root):
    """A column as {path below root: value}, with paths in the values cut likewise."""

    def cut(cell):
        return cell.removeprefix(f"{root}/") if isinstance(cell, str) else cell

    return {cut(path): cut(cell) for path, cell in zip(nights["path"], nights[column], strict=True)}


def _annotations(stages):
    return [
        edfio.EdfAnnotation(30 * n, 30, f"Sleep stage {stage.replace('REM', 'R')}") for n, stage in enumerate(stages)
    ]

"""The closing table, JSON and plot of `pytest bench`.

Benchmarks that share a `benchmark.group` are one case. `benchmark.extra_info` may hold any field of `Measurement`
from `candidate` on, and `calls` if one timed round does the work several times. Other keys go to the JSON.
"""

import json
import os
import platform
from collections import Counter
from dataclasses import asdict, dataclass, field, fields
from importlib.metadata import version
from math import inf
from pathlib import Path

from bench.figures import record, verdict

OURS = "pysleep"


@dataclass(frozen=True)
class Measurement:
    case: str
    seconds: float | None  # the median; None for a baseline that failed, with the reason in `note`
    candidate: str  # "pysleep", or the name of a baseline
    target: float | None = None  # the least speed-up wanted over the fastest baseline
    peak_share: float | None = None  # of the measured peak named in `bound`
    bound: str = ""
    peak_bytes: int | None = None
    note: str = ""
    extra: dict = field(default_factory=dict)

    @classmethod
    def from_info(cls, case, seconds, info):
        known = {each.name: info.pop(each.name) for each in fields(cls) if each.name in info}
        return cls(case, seconds, **known, extra=info)


class Report:
    def __init__(self, folder: Path):
        self.folder = folder
        self.measurements: list[Measurement] = []
        self.skipped: Counter[str] = Counter()
        self.machine = {"cpu": f"{platform.machine()}, {os.cpu_count()} cores", "python": platform.python_version()}
        self.machine |= {package: version(package) for package in ("numpy", "torch")}

    def add(self, *measurements):
        """The JSON is rewritten each time, so a run that is cut short keeps what it measured."""
        self.measurements += measurements
        self._write_json()

    def finish(self):
        """Write the files, and return the table."""
        self._write_json()
        lines = [", ".join(f"{name}: {value}" for name, value in self.machine.items()), ""]
        if self.measurements:
            self._plot()
            lines += [*_align(self._rows()), ""]
        lines += [f"Skipped {count}: {reason}" for reason, count in self.skipped.items()]
        text = "\n".join([*lines, f"Results are in {self.folder}"])
        (self.folder / "table.txt").write_text(text + "\n")
        return text

    def _cases(self):
        cases: dict[str, list[Measurement]] = {}
        for each in sorted(
            self.measurements, key=lambda each: (each.case, each.candidate != OURS, each.seconds or inf)
        ):
            cases.setdefault(each.case, []).append(each)
        return cases

    def _rows(self):
        yield "Case", "Candidate", "Time", "Over pysleep's", "Target", "Share of peak", "Peak memory", "Note"
        for case, (first, *others) in self._cases().items():
            for each in (first, *others):
                compared = first.candidate == OURS and each is not first and each.seconds
                yield (
                    case if each is first else "",
                    each.candidate,
                    _duration(each.seconds),
                    f"{each.seconds / first.seconds:.2f}x" if compared else "",
                    f"{first.target:g}x: {_verdict(first, others)}" if each is first and _is_judged(first) else "",
                    "" if each.peak_share is None else f"{each.peak_share:.0%} {each.bound}",
                    "" if each.peak_bytes is None else f"{each.peak_bytes / 1e6:.1f} MB",
                    each.note,
                )

    def _write_json(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        measurements = [asdict(each) for each in self.measurements]
        content = {"machine": self.machine, "measurements": measurements, "skipped": self.skipped}
        (self.folder / "results.json").write_text(json.dumps(content, indent=1, default=str))
        for case, (ours, *others) in self._cases().items():
            if _is_judged(ours):
                record(self.folder / "figures.json", case, _summary(ours, others))

    def _plot(self):
        from matplotlib.figure import Figure

        cases = [[each for each in case if each.seconds] for case in self._cases().values()]
        bars = [(each, each.seconds / min(other.seconds for other in case)) for case in cases for each in case]
        figure = Figure(figsize=(11, 1 + 0.25 * len(bars)), layout="constrained")
        axes = figure.subplots()
        colours = ["tab:blue" if each.candidate == OURS else "silver" for each, _ in bars]
        drawn = axes.barh(range(len(bars)), [ratio for _, ratio in bars], color=colours)
        axes.bar_label(drawn, [_duration(each.seconds) for each, _ in bars], padding=3, fontsize=8)
        axes.set_yticks(range(len(bars)), [f"{each.case}: {each.candidate}" for each, _ in bars], fontsize=8)
        axes.set(xlabel="Time over the fastest of its case", ylim=(len(bars), -1), xlim=(0, 1.1 * axes.get_xlim()[1]))
        axes.set_title(self.machine.get("gpu", self.machine["cpu"]))
        figure.savefig(self.folder / "results.png", dpi=120)


def _is_judged(measurement):
    return measurement.candidate == OURS and measurement.target is not None


def _verdict(ours, baselines):
    """A baseline that failed might have been the fastest."""
    if not baselines or not all(each.seconds for each in baselines):
        return "withheld"
    return verdict(min(each.seconds for each in baselines) >= ours.target * ours.seconds)


def _summary(ours, baselines):
    """`baselines` come fastest first."""
    summary = {"seconds": ours.seconds, "share_of_peak": ours.peak_share, "target": ours.target}
    if baselines and baselines[0].seconds:
        summary |= {"ratio": baselines[0].seconds / ours.seconds, "fastest_baseline": baselines[0].candidate}
    failed = {each.candidate: each.note for each in baselines if not each.seconds}
    return summary | {"verdict": _verdict(ours, baselines)} | ({"failed": failed} if failed else {})


def _duration(seconds):
    if seconds is None:
        return "failed"
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def _align(rows):
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]

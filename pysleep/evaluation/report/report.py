"""What `probe` and `finetune` return."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pysleep.errors import InputError
from pysleep.evaluation.report.metrics import PEOPLE_FOR_INTERVAL, Scores, interval
from pysleep.evaluation.report.outcome import LOWER_IS_BETTER, Outcome, headline_metrics
from pysleep.files import new_file, user_path
from pysleep.inference.model import Model
from pysleep.tables.rows import write_table

FILES = ("report.json", "metrics.csv", "curves.csv", "report.html")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    model: Model  # with the head that was scored; after folds, one fitted on all the subjects
    setup: dict[str, Any]
    outcome: Outcome
    scores: dict[str, Scores]  # per method, "model" first
    curves: pd.DataFrame  # a row for each point of each curve asked for
    subjects: list[str]  # per night; never saved
    places: np.ndarray  # per night: its row in the table that it came from
    remarks: list[str]

    @property
    def metrics(self) -> dict[str, float]:
        return _estimates(self.scores["model"])

    @property
    def intervals(self) -> dict[str, tuple[float, float] | None]:
        """95% intervals, bootstrapped over people."""
        return {name: interval(values) for name, values in self.scores["model"].items()}

    @property
    def baselines(self) -> dict[str, dict[str, float]]:
        return {method: _estimates(scores) for method, scores in self.scores.items() if method != "model"}

    @property
    def headline(self) -> list[str]:
        return headline_metrics(self.outcome.labelled.task)

    @property
    def table(self) -> pd.DataFrame:
        """Every metric of every method, with its interval."""
        rows = [
            (method, name, values[0], *(interval(values) or (np.nan, np.nan)))
            for method, scores in self.scores.items()
            for name, values in scores.items()
        ]
        return pd.DataFrame(rows, columns=["method", "metric", "value", "low", "high"])

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each scored epoch, or for each night and output. Classes come as their names."""
        frames, subjects = [], pd.Categorical(self.subjects)
        for output, truth, predicted, night, row, _ in self.outcome.pairs():
            columns: dict[str, Any] = {
                "subject": subjects[night],
                "night": self.places[night],
                "epoch": row,
                "output": output.name,
            }
            if output.classes:
                for name, codes in (("truth", truth.astype(int)), ("predicted", predicted.argmax(1))):
                    columns[name] = pd.Categorical.from_codes(codes, pd.Index(output.classes))
                columns |= {f"p_{name}": values for name, values in zip(output.classes, predicted.T, strict=True)}
            else:
                columns |= {"truth": truth, "predicted": predicted[:, 0]}
            frames.append(pd.DataFrame(columns))
        table = pd.concat(frames, ignore_index=True)
        return table.drop(columns="epoch") if self.outcome.labelled.task.kind == "night" else table

    @property
    def title(self) -> str:
        return (
            f"{'Linear probe' if self.setup['method'] == 'probe' else 'Fine-tuning'}: {', '.join(self.setup['target'])}"
        )

    @property
    def description(self) -> str:
        setup = self.setup
        return (
            f"{setup['recipe']} ({setup['parameters']:,} parameters) on {', '.join(setup['modalities'])}; "
            f"{setup['protocol']}; subjects: {setup['train_subjects']} to train, {setup['test_subjects']} to test"
        )

    @property
    def verdicts(self) -> list[str]:
        """The model against each baseline, on the first metric and the same resamples of people."""
        name, lines = self.headline[0], []
        for method in self.baselines:
            difference = self.scores["model"][name] - self.scores[method][name]
            bounds = interval(difference)
            gains = np.array([difference[0], *(bounds or ())]) * (-1 if name.endswith(LOWER_IS_BETTER) else 1)
            gains = gains.round(3)  # a lead too small to print is none
            if not np.isfinite(gains[0]):
                continue
            if bounds is None:
                word = "Ahead of" if gains[0] > 0 else "NOT ahead of"
            else:
                word = (
                    "Better than"
                    if gains.min() > 0
                    else "WORSE than"
                    if gains.max() < 0
                    else "NOT clearly different from"
                )
            spread = f" [{bounds[0]:+.3f}, {bounds[1]:+.3f}]" if bounds else ""
            lines.append(f"{word} {method}: {name} {difference[0]:+.3f}{spread}.")
        return lines

    @property
    def notes(self) -> list[str]:
        """What a reader must know to judge the figures."""
        setup = self.setup
        notes = [
            f"The model had seen {setup['seen_test_subjects']} of the {setup['test_subjects']} test subjects before."
        ]
        if setup["test_subjects"] < PEOPLE_FOR_INTERVAL:
            notes.append(f"No intervals: they need {PEOPLE_FOR_INTERVAL} test subjects.")
        if setup["label_fraction"] < 1:
            notes.append(f"Labels came from {100 * setup['label_fraction']:g}% of the training subjects, rounded.")
        if setup["trim_wake"] is not None:
            notes.append(f"The metrics leave out wake more than {setup['trim_wake']:g} minutes before or after sleep.")
        if setup["lookahead"] is not None:
            notes.append(f"Scored as a live stream, with lookahead {setup['lookahead']}.")
        for pairs in self.outcome.pairs():
            if pairs.output.width == 2 and self.outcome.labelled.task.kind == "night":
                notes.append(f"The positive class of {pairs.output.name} is {pairs.output.classes[1]}.")
            if pairs.unscored:
                total = pairs.unscored + len(pairs.truth)
                notes.append(
                    f"{pairs.unscored:,} of {total:,} labels of {pairs.output.name} had no usable signal to score."
                )
        return notes + self.remarks

    def summary(self, metrics: list[str], every_interval: bool = False) -> pd.DataFrame:
        """Methods by metrics, as text."""
        return pd.DataFrame(
            {
                name: {
                    method: _cell(scores[name], every_interval or name == metrics[0])
                    for method, scores in self.scores.items()
                }
                for name in metrics
            }
        )

    def curve_tables(self) -> dict[str, pd.DataFrame]:
        """The first metric of each curve, as text: a mean and a standard deviation where runs were repeated."""
        tables = {}
        for curve, rows in self.curves.groupby("curve", sort=False):
            settings = rows["x"].map("{:g}".format) if curve == "modality_count" else rows["setting"]
            cells = rows.groupby([settings, "method"], sort=False)[self.headline[0]].agg(_mean_cell).unstack(sort=False)
            tables[str(curve)] = cells.rename_axis(index=None, columns=None)
        return tables

    def __repr__(self) -> str:
        table = self.summary(self.headline, every_interval=len(self.setup["target"]) > 1)
        parts = [f"{self.title}\n{self.description}", (table.T if len(self.setup["target"]) > 1 else table).to_string()]
        parts += [f"{self.headline[0]} by {name}\n{each.to_string()}" for name, each in self.curve_tables().items()]
        return "\n\n".join([*parts, "\n".join(self.verdicts + self.notes)])

    def to_dict(self) -> dict[str, Any]:
        """What report.json holds."""
        content: dict[str, Any] = {
            "setup": self.setup,
            "metrics": self.metrics,
            "intervals": self.intervals,
            "baselines": self.baselines,
        }
        content |= {"curves": self.curves.to_dict("records"), "verdicts": self.verdicts, "notes": self.notes}
        # JSON has no NaN, so what is undefined becomes null.
        return json.loads(json.dumps(content, default=np.generic.item), parse_constant=lambda _: None)

    def save(self, folder: str | Path, overwrite: bool = False) -> Path:
        """Write report.json, metrics.csv, curves.csv and report.html into `folder`, and return the page's path."""
        summary, metrics, curves, page = paths = [user_path(folder) / name for name in FILES]
        for path in paths:
            if path.exists() and not overwrite:
                raise InputError(f"{path} exists: choose another folder, or pass overwrite=True")
        for path, text in ((page, self._page()), (summary, json.dumps(self.to_dict(), indent=2))):
            with new_file(path, overwrite) as draft:
                draft.write_text(text, encoding="utf-8")
        write_table(self.table, metrics, overwrite)
        write_table(self.curves, curves, overwrite)
        return page

    def _page(self) -> str:
        from pysleep.evaluation.report import page, plots  # matplotlib is slow to import

        task, first = self.outcome.labelled.task, self.headline[0]
        pairs, tables = list(self.outcome.pairs()), self.curve_tables()
        summary = self.summary(self.headline, every_interval=True)
        with plots.style():
            curves = [plots.curve_figure(name, self.curves[self.curves["curve"] == name], first) for name in tables]
            folded = [page.folded(f"{first} by {name}", page.table(table)) for name, table in tables.items()]
            examples = () if task.kind == "night" else plots.example_nights(pairs[0])
            parts = [
                page.table(summary.T if len(task.outputs) > 1 else summary),
                page.bullets(self.verdicts, ("NOT", "WORSE")),
                page.bullets(["Brackets are 95% intervals, bootstrapped over people.", *self.notes], quiet=True),
                page.section("Predictions", (page.image(f) for each in pairs for f in plots.output_figures(each))),
                page.section("Curves", [*map(page.image, curves), *folded]),
                page.section("Example nights", map(page.image, examples)),
                page.section("All metrics", [page.table(self.summary(list(self.metrics), every_interval=True).T)]),
            ]
        return page.page(self.title, self.description, parts)


def _estimates(scores: Scores) -> dict[str, float]:
    return {name: float(values[0]) for name, values in scores.items()}


def _cell(values: np.ndarray, with_interval: bool) -> str:
    bounds = interval(values) if with_interval else None
    text = f"{values[0]:.3f}" if np.isfinite(values[0]) else "n/a"
    return f"{text} [{bounds[0]:.3f}, {bounds[1]:.3f}]" if bounds else text


def _mean_cell(values: pd.Series) -> str:
    return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if len(values) > 1 else "")

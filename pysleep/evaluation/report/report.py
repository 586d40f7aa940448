"""What `probe` and `finetune` return."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pysleep.errors import InputError
from pysleep.evaluation.report.agreement import limits_of_agreement, night_statistics
from pysleep.evaluation.report.notes import outcome_notes, setup_notes
from pysleep.evaluation.report.outcome import Outcome, headline_metrics
from pysleep.evaluation.report.score import Score, Scores
from pysleep.evaluation.report.verdicts import CHANCE, DOUBTFUL, verdict
from pysleep.files import new_file, user_path
from pysleep.inference.model import Model
from pysleep.tables.rows import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = ("svg", "pdf", "png")
FILES = ("report.json", "metrics.csv", "curves.csv", "report.html")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    model: Model  # with the head that was scored; after folds, one fitted on all the subjects
    setup: dict[str, Any]
    outcomes: dict[str, Outcome]  # per method, "model" first
    shows_chance: bool
    curves: pd.DataFrame  # a row for each point of each curve asked for
    subjects: list[str]  # per night; never saved
    places: np.ndarray  # per night: its row in the table that it came from
    remarks: list[str]

    @property
    def outcome(self) -> Outcome:
        return self.outcomes["model"]

    @property
    def scores(self) -> dict[str, Scores]:
        scores = {method: outcome.scores for method, outcome in self.outcomes.items()}
        return scores | ({CHANCE: self.outcome.chance} if self.shows_chance else {})

    @property
    def metrics(self) -> dict[str, float]:
        return _estimates(self.scores["model"])

    @property
    def intervals(self) -> dict[str, tuple[float, float] | None]:
        """95% intervals, bootstrapped over people. None where there are too few people for one."""
        return {name: score.interval for name, score in self.scores["model"].items()}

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
            (method, name, score.value, *(score.interval or (np.nan, np.nan)))
            for method, scores in self.scores.items()
            for name, score in scores.items()
        ]
        return pd.DataFrame(rows, columns=["method", "metric", "value", "low", "high"])

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each scored epoch, or for each night and output. Classes come as their names."""
        frames, subjects = [], pd.Categorical(self.subjects)
        for output, truth, predicted, night, row, _ in self.outcome.pairs:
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
            elif output.time:
                columns |= {"truth": np.abs(truth), "event": truth > 0, "predicted": predicted[:, 0]}
            else:
                columns |= {"truth": truth, "predicted": predicted[:, 0]}
            frames.append(pd.DataFrame(columns))
        table = pd.concat(frames, ignore_index=True)
        return table.drop(columns="epoch") if self.outcome.labelled.task.kind == "night" else table

    @property
    def agreement(self) -> pd.DataFrame | None:
        """For stages and events, how each night's statistics agree with the scorer's: the bias and its limits."""
        return None if self._night_statistics is None else limits_of_agreement(self._night_statistics)

    @cached_property
    def _night_statistics(self) -> pd.DataFrame | None:
        has_none = self.outcome.labelled.task.kind == "night" or not self.outcome.count
        return None if has_none else night_statistics(self.outcome.pairs[0])

    @cached_property
    def figures(self) -> dict[str, "Figure"]:
        """The matplotlib figures of the page, by name."""
        return {name: figure for section in self._sections.values() for name, figure in section.items()}

    @cached_property
    def _sections(self) -> dict[str, dict[str, "Figure"]]:
        from pysleep.evaluation.report import plots  # matplotlib is slow to import

        nights, kind, methods = self._night_statistics, self.outcome.labelled.task.kind, list(self.outcomes)
        curves = self.curves.groupby("curve", sort=False)
        with plots.style():
            return {
                "Predictions": plots.prediction_figures(self.outcomes),
                "Curves": {
                    str(name): plots.curve_figure(str(name), rows, self.headline[0], methods) for name, rows in curves
                },
                "Each night's statistics": {} if nights is None else {"agreement": plots.agreement_figure(nights)},
                "Example nights": {} if nights is None else plots.example_nights(self.outcome.pairs[0], kind),
            }

    @property
    def title(self) -> str:
        return (
            f"{'Linear probe' if self.setup['method'] == 'probe' else 'Fine-tuning'}: {', '.join(self.setup['target'])}"
        )

    @property
    def description(self) -> str:
        setup = self.setup
        penalties = ", ".join(f"{each:.2g}" for each in (setup["penalties"] or {}).values())
        return (
            f"{setup['recipe']} ({setup['parameters']:,} parameters) on {', '.join(setup['modalities'])}; "
            f"{setup['protocol']}; subjects: {setup['train_subjects']} to train, {setup['test_subjects']} to test; "
            f"test nights: {setup['test_nights']}{penalties and f'; ridge penalty: {penalties}'}"
        )

    @cached_property
    def verdicts(self) -> list[str]:
        """The model against each baseline, on the rows that both scored: by the first metric, or each target's."""
        lines, metrics = [], self.headline if len(self.setup["target"]) > 1 else self.headline[:1]
        for rival, scores in list(self.scores.items())[1:]:
            ours = self.outcome.within(self.outcomes[rival]) if rival in self._incomplete else self.outcome
            lines += [verdict(name, rival, ours.scores[name], scores[name], ours.chance[name]) for name in metrics]
        return list(filter(None, lines))

    @property
    def _incomplete(self) -> dict[str, int]:
        """The methods that scored fewer rows than the model, and how many fewer."""
        return {name: fewer for name, each in self.outcomes.items() if (fewer := self.outcome.count - each.count)}

    @property
    def notes(self) -> list[str]:
        """What a reader must know to judge the figures."""
        gaps = (
            f"{name} left {fewer:,} of the model's {self.outcome.count:,} predictions out, and so does its verdict."
            for name, fewer in self._incomplete.items()
        )
        return [*self.remarks, *setup_notes(self.setup), *outcome_notes(self.outcome), *gaps]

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
        if (agreement := self.agreement) is not None:
            content["agreement"] = agreement.to_dict("index")
        # JSON has no NaN, so what is undefined becomes null.
        return json.loads(json.dumps(content, default=np.generic.item), parse_constant=lambda _: None)

    def save(self, folder: str | Path, overwrite: bool = False, figures: str | None = None) -> Path:
        """Write report.json, metrics.csv, curves.csv and report.html into `folder`, and return the page's path.

        figures: "svg", "pdf" or "png", to write each figure as a file too.
        """
        from pysleep.evaluation.report.plots import style

        check_figure_format(figures)
        summary, metrics, curves, page = paths = [user_path(folder) / name for name in FILES]
        drawings = {page.with_name(f"{name}.{figures}"): each for name, each in self.figures.items() if figures}
        for path in (*paths, *drawings):
            if path.exists() and not overwrite:
                raise InputError(f"{path} exists: choose another folder, or pass overwrite=True")
        with style():
            for path, text in ((page, self._page()), (summary, json.dumps(self.to_dict(), indent=2))):
                with new_file(path, overwrite) as draft:
                    draft.write_text(text, encoding="utf-8")
            for path, figure in drawings.items():
                with new_file(path, overwrite) as draft:
                    figure.savefig(draft, dpi=300)
        write_table(self.table, metrics, overwrite)
        write_table(self.curves, curves, overwrite)
        return page

    def _page(self) -> str:
        from pysleep.evaluation.report import page

        summary, agreement = self.summary(self.headline, every_interval=True), self.agreement
        sections = {title: [*map(page.image, figures.values())] for title, figures in self._sections.items()}
        for name, table in self.curve_tables().items():
            sections["Curves"].append(page.folded(f"{self.headline[0]} by {name}", page.table(table)))
        if agreement is not None:
            sections["Each night's statistics"].append(page.table(agreement.round(1).rename_axis(None)))
        sections["All metrics"] = [page.table(self.summary(list(self.metrics), every_interval=True).T)]
        parts = [
            page.table(summary.T if len(self.setup["target"]) > 1 else summary),
            page.bullets(self.verdicts, DOUBTFUL),
            page.bullets(["Brackets are 95% intervals, bootstrapped over people.", *self.notes], quiet=True),
            *(page.section(title, own) for title, own in sections.items()),
        ]
        return page.page(self.title, self.description, parts)


def check_figure_format(figures: str | None) -> None:
    if figures not in (None, *FIGURE_FORMATS):
        raise InputError(f"figures={figures!r} must be one of {', '.join(FIGURE_FORMATS)}.")


def _estimates(scores: Scores) -> dict[str, float]:
    return {name: score.value for name, score in scores.items()}


def _cell(score: Score, with_interval: bool) -> str:
    bounds = score.interval if with_interval else None
    text = f"{score.value:z.3f}" if np.isfinite(score.value) else "n/a"
    return f"{text} [{bounds[0]:z.3f}, {bounds[1]:z.3f}]" if bounds else text


def _mean_cell(values: pd.Series) -> str:
    return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if len(values) > 1 else "")

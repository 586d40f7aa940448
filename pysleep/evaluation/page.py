"""A report as one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from pysleep.evaluation import plots

if TYPE_CHECKING:
    from pysleep.evaluation.report import Report

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: white; max-width: 1120px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin-top: 1.6em; font-size: 1.2em; border-bottom: 1px solid #dde2e8 }
.quiet { color: #5a6572 } .alert { color: #a3271b; font-weight: 600 } img { max-width: 100%; vertical-align: top }
.table { overflow-x: auto; margin: 1em 0 } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3em .8em; text-align: right; white-space: nowrap; border-bottom: 1px solid #e8ecf0 }
tbody th { text-align: left } summary { cursor: pointer; margin-top: 1em }
"""


def render(report: Report) -> str:
    task, first = report.outcome.labelled.task, report.headline[0]
    pairs = list(report.outcome.pairs())
    summary = report.summary(report.headline, every_interval=True)
    body = [
        f'<h1>{escape(report.title)}</h1><p class="quiet">{escape(report.description)}</p>',
        _table(summary.T if len(task.outputs) > 1 else summary),
        _list(report.verdicts, ("NOT", "WORSE")),
        f'<div class="quiet">{_list(["Brackets are 95% intervals, bootstrapped over people.", *report.notes])}</div>',
    ]
    # Names are the user's text: a dollar sign in one is not mathematics, and a font may lack its letters.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        body += ["<h2>Predictions</h2>", *(_image(figure) for each in pairs for figure in plots.output_figures(each))]
        if tables := report.curve_tables():
            body.append("<h2>Curves</h2>")
            for curve in tables:
                body.append(_image(plots.curve_figure(curve, report.curves[report.curves["curve"] == curve], first)))
            for curve, table in tables.items():
                body.append(f"<details><summary>{escape(first)} by {curve}</summary>{_table(table)}</details>")
        if task.kind != "night":
            body += ["<h2>Example nights</h2>", *map(_image, plots.example_nights(pairs[0]))]
    body += ["<h2>All metrics</h2>", _table(report.summary(list(report.metrics), every_interval=True).T)]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(report.title)}</title><style>{_STYLE}</style><body>\n" + "\n".join(body) + "\n</body></html>\n"
    )


def _table(table: pd.DataFrame) -> str:
    return f'<div class="table">{table.to_html(border=0, escape=True, na_rep="")}</div>'


def _list(lines: Iterable[str], alerts: tuple[str, ...] = ()) -> str:
    items = (f'<li class="{"alert" if line.startswith(alerts) else ""}">{escape(line)}</li>' for line in lines)
    return f"<ul>{''.join(items)}</ul>"


def _image(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=160)
    source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return f'<img alt="{escape(str(figure.get_label()))}" width="{100 * figure.get_figwidth():.0f}" src="{source}">'

"""A report as one HTML page that needs no other file and runs no script."""

import base64
import io
from collections.abc import Iterable
from html import escape

import pandas as pd
from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: white; max-width: 1120px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin-top: 1.6em; font-size: 1.2em; border-bottom: 1px solid #dde2e8 }
.quiet { color: #5a6572 } .alert { color: #a3271b; font-weight: 600 } img { max-width: 100%; vertical-align: top }
.table { overflow-x: auto; margin: 1em 0 } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3em .8em; text-align: right; white-space: nowrap; border-bottom: 1px solid #e8ecf0 }
tbody th { text-align: left } summary { cursor: pointer; margin-top: 1em }
"""


def page(title: str, description: str, parts: Iterable[str]) -> str:
    """`parts` come from the functions below, which escape all text."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><body>\n"
        f'<h1>{escape(title)}</h1><p class="quiet">{escape(description)}</p>\n'
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def section(title: str, parts: Iterable[str]) -> str:
    """Nothing, where there are no parts."""
    return (body := "\n".join(parts)) and f"<h2>{escape(title)}</h2>\n{body}"


def folded(title: str, part: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{part}</details>"


def table(cells: pd.DataFrame) -> str:
    return f'<div class="table">{cells.to_html(border=0, escape=True, na_rep="")}</div>'


def bullets(lines: Iterable[str], alerts: tuple[str, ...] = (), quiet: bool = False) -> str:
    items = (f'<li class="{"alert" if line.startswith(alerts) else ""}">{escape(line)}</li>' for line in lines)
    return f'<ul class="{"quiet" if quiet else ""}">{"".join(items)}</ul>'


def image(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=160)
    source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return f'<img alt="{escape(str(figure.get_label()))}" width="{100 * figure.get_figwidth():.0f}" src="{source}">'

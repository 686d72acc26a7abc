"""The frame of a self-contained HTML page, and the parts that pages share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .charts import text

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


class Cell(NamedTuple):
    shown: str
    number: float | None = None
    """What the cell sorts by, if it is not text."""
    whole: str = ""
    """The full text, which is shown on hover."""


def page(title: str, subtitle: str, sections: Iterable[str]) -> str:
    style, script = (
        Path(__file__).with_name(name).read_text(encoding="utf-8")
        for name in ("page.css", "page.js")
    )
    body = "\n".join(sections)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,"><title>{text(title)}</title>
<style>{style}</style></head>
<body><h1>{text(title)}</h1><p class="note">{text(subtitle)}</p>
{body}
<div id="tip" hidden></div><script>{script}</script></body></html>
"""


def section(name: str, heading: str, note: str, *content: str) -> str:
    explanation = f'<p class="note">{text(note)}</p>' * bool(note)
    return f'<section id="{name}"><h2>{text(heading)}</h2>{explanation}{"".join(content)}</section>'


def cards(figures: Iterable[tuple[str, str, str]]) -> str:
    """A row of cards. Each figure is a name, a value and a remark."""
    items = (
        f"<div><span>{text(name)}</span><b>{text(value)}</b><span>{text(remark)}</span></div>"
        for name, value, remark in figures
    )
    return f'<div class="cards">{"".join(items)}</div>'


def keys(colours: Iterable[tuple[str, str]]) -> str:
    items = (f'<span><i style="background:{c}"></i>{text(name)}</span>' for name, c in colours)
    return f'<p class="keys">{"".join(items)}</p>'


def figure(content: str) -> str:
    """Pictures and their `keys`, with a button that saves them as one SVG file."""
    return content and f'<figure><button class="save">Save as SVG</button>{content}</figure>'


def zoomable(labels: str, picture: str, legend: str) -> str:
    """A figure whose `picture` stretches sideways with a slider, beside `labels`, which stay."""
    slider = (
        '<label class="note">Zoom <input type="range" min="0" max="8" step="0.5" value="0"></label>'
    )
    pane = f'<div class="pane"><div class="stretch">{picture}</div></div>'
    both = f'<div class="beside">{labels}{pane}</div>'
    return figure(f'<div class="zoom">{slider}{both}</div>{legend}')


def sortable(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    def cell(shown: str, number: float | None, whole: str) -> str:
        hover = f' title="{text(whole)}"' * bool(whole and whole != shown)
        value = "" if number is None else f' class="number" data-value="{number}"'
        return f"<td{value}{hover}>{text(shown)}</td>"

    numeric = [c.number is not None for c in rows[0]] if rows else [False] * len(header)
    heads = (
        f'<th class="{"number" * is_number}"><button>{text(name)}</button></th>'
        for name, is_number in zip(header, numeric, strict=True)
    )
    body = "\n".join(f"<tr>{''.join(cell(*c) for c in row)}</tr>" for row in rows)
    head = f"<thead><tr>{''.join(heads)}</tr></thead>"
    return f'<div class="scroll"><table>{head}<tbody>{body}</tbody></table></div>'


def whole_number(number: int) -> Cell:
    return Cell(f"{number:,}", number)


def percentage(share: float | None) -> Cell:
    return Cell("-", -1) if share is None else Cell(f"{share:.1%}", share)

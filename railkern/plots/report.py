"""One page of HTML on a fleet's condition. It needs nothing outside itself."""

import base64
import io
import os
from collections.abc import Callable, Sequence
from datetime import datetime
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from railkern import storage
from railkern.data.names import printable
from railkern.monitoring.condition import COLUMNS, Condition
from railkern.progress import progress_bar

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Machine condition</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><style>
body { font: 15px/1.4 system-ui, sans-serif; max-width: 70rem; margin: auto; padding: 1rem; }
h2, li, a { overflow-wrap: anywhere; } h2 { margin: 2rem 0 0; } nav { overflow-x: auto; }
table { border-collapse: collapse; } th, td { padding: .3rem .6rem; text-align: left; }
td { border-top: 1px solid #ddd; } img { width: 100%; }
div { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); }
.alarm { color: #b3261e; font-weight: 600; } .watch, .unknown { color: #8a5a00; }
@media (max-width: 30rem) { table { font-size: 11px; } th, td { padding: .3rem .2rem; } }
</style><h1>Machine condition</h1>
<p>Worst first. A score is a multiple of the limit that the machine's own baseline sets.</p>"""


def write_report(conditions: Sequence[Condition], path: str | os.PathLike[str]) -> None:
    """The ranked table, and each machine's trend and envelope spectrum."""
    rows, sections = ["".join(f"<th>{name}" for name in COLUMNS)], []
    for n, each in enumerate(progress_bar(conditions, "drawing", "machine")):
        name, state, *others = (escape(printable(cell)) for cell in each.cells)
        state = f'<span class="{state}">{state}</span>'
        rows.append("<td>".join(["", f'<a href="#m{n}">{name}</a>', state, *others]))
        images = _image(_draw_trend, each, "Score over time") * (each.score is not None)
        images += _image(_draw_envelopes, each, "Envelope spectrum") * ("latest" in each.envelopes)
        errors = "".join(f"<li>{escape(printable(error))}" for error in each.errors[-10:])
        sections.append(f'<h2 id="m{n}">{name}: {state}</h2><div>{images}</div><ul>{errors}</ul>')
    table = f"<nav><table><tr>{'<tr>'.join(rows)}</table></nav>"
    with storage.replacing(storage.prepared(Path(path))) as file:
        file.write("\n".join([_HEAD, table, *sections]).encode())


def _image(draw: Callable[[Axes, Condition], None], condition: Condition, title: str) -> str:
    figure, svg = Figure(figsize=(5.4, 3)), io.BytesIO()
    axes = figure.add_axes((0.13, 0.17, 0.84, 0.73), title=title)
    draw(axes, condition)
    axes.legend(fontsize=7, loc="upper left", ncols=3)
    figure.savefig(svg, format="svg")
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{data}">'


def _draw_trend(axes: Axes, condition: Condition) -> None:
    for is_baseline, label, colour in [(True, "baseline", "0.6"), (False, "since then", "C0")]:
        shown = [s for s in condition.history if (s.state == "baseline") == is_baseline and s.time]
        times = np.array([datetime.fromisoformat(s.time or "") for s in shown])
        marker = "." if len(condition.history) < 200 else ""
        axes.plot(
            times, [s.score or np.nan for s in shown], marker=marker, color=colour, label=label
        )
    axes.axhline(1, color="black", linestyle="--", linewidth=0.8, label="limit")
    if condition.since:
        axes.axvline(
            np.array(datetime.fromisoformat(condition.since)).item(), color="C3", label="onset"
        )
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set(ylabel="score", ylim=(0, 1.25 * axes.get_ylim()[1]))


def _draw_envelopes(axes: Axes, condition: Condition) -> None:
    defects = condition.envelopes.get("defects", {})
    for name, colour in [("latest", "C0"), ("baseline", "0.6")]:
        step, decibels = condition.envelopes.get(name, (1, []))
        axes.plot(step * np.arange(len(decibels)), decibels, color=colour, lw=0.8, label=name)
    for n, (part, hertz) in enumerate(defects.items(), 1):
        axes.vlines(hertz * np.arange(1, 4), 0, 99, f"C{n}", "dotted", lw=1, label=part)
    highest = 3.2 * max(defects.values()) if defects else step * len(decibels)
    top = max([20, *condition.envelopes.get("latest", (1, []))[1]])
    axes.set(xlabel="Hz", ylabel="dB above the floor", xlim=(0, highest or 1), ylim=(0, 1.4 * top))

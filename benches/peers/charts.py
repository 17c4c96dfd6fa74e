"""Draws the gains of some runs as bars that start from 1, so that a loss points the other way."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .figures import GROUPS, Row, gains, groups_of, names_of

GAIN_COLOUR, LOSS_COLOUR, GRID_COLOUR = "#2a6fb0", "#c8553d", "#cccccc"
NAMES_INCHES, PANEL_INCHES, ROW_INCHES = 1.3, 3.0, 0.22
# The share of the bars' span that is added at each end of an axis, to leave room for their labels.
MARGIN = 0.2
# Text stays text, and the same figures give the same file.
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "cltailor", "font.sans-serif": ["DejaVu Sans"], "font.size": 9}


def draw_panel(axes: Any, title: str, names: list[str], by_name: dict[str, float]) -> None:
    places, values = [names.index(name) for name in by_name], list(by_name.values())
    colours = [GAIN_COLOUR if gain >= 1 else LOSS_COLOUR for gain in values]
    bars = axes.barh(places, [gain - 1 for gain in values], left=1, height=0.7, color=colours, zorder=2)
    axes.bar_label(bars, [f"{gain:.2f}" if gain < 1 else f"{gain:.1f}" for gain in values], padding=3)
    axes.set_title(f"{title}\ngeometric mean {geometric_mean(values):.2f}×", fontsize=10)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.3g}×")
    axes.grid(axis="x", color=GRID_COLOUR)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw(runs: dict[str, list[Row]], file: Path) -> None:
    """A panel for each run and group of peers, on one scale, with the workloads in the order of the first's gains."""
    panels = {
        f"{label}: over the best {GROUPS[group]}": gains(rows, group)
        for label, rows in runs.items()
        for group in groups_of(rows)
    }
    first = next(iter(panels.values()))
    names = sorted(names_of(runs), key=lambda name: -first.get(name, 0))
    values = [1.0, 2.0, *(gain for by_name in panels.values() for gain in by_name.values())]
    margin = (max(values) / min(values)) ** MARGIN
    with matplotlib.rc_context(STYLE):
        size = NAMES_INCHES + PANEL_INCHES * len(panels), ROW_INCHES * (len(names) + 4)
        figure = Figure(size, layout="constrained")
        [row_of_axes] = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)
        for axes, (title, by_name) in zip(row_of_axes, panels.items(), strict=True):
            draw_panel(axes, title, names, by_name)
        row_of_axes[0].set_yticks(range(len(names)), names)
        row_of_axes[0].set(xlim=(min(values) / margin, max(values) * margin), ylim=(len(names) - 0.5, -0.5))
        figure.savefig(file, metadata={"Date": None, "Creator": None})

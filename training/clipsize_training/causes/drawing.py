"""Pictures of a result: the graph of its significant edges, or the cross-correlations with their bands."""

import re
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from clipsize_training.causes.cross_correlation import CrossCorrelation
from clipsize_training.causes.result import Causes

LINK, HIDDEN = "#1f5fa8", "#c2571a"
MOST_NODES, MOST_LINKS, MOST_PANELS = 16, 30, 12
BEND = 0.15


def draw(causes: Causes, figure: Figure) -> None:
    if isinstance(causes, CrossCorrelation):
        draw_correlations(causes, figure)
    else:
        draw_graph(causes, figure.subplots())


def draw_graph(causes: Causes, axes: Axes) -> None:
    """Series on a circle, an arrow with its lag for each link, and a dashed line for each hidden cause.

    Where there are too many to read, the strongest links are drawn and the title says so.
    """
    links = [edge for edge in causes.edges if edge.significant]
    ends = [name for edge in links for name in (edge.cause, edge.effect)]
    ends += [name for pair in causes.hidden for name in pair]
    shown = list(dict.fromkeys([*ends, *causes.names]))[:MOST_NODES]
    nodes = _nodes([name for name in causes.names if name in shown], axes)
    arrows = [edge for edge in links if edge.cause in nodes and edge.effect in nodes][:MOST_LINKS]
    dashes = [pair for pair in causes.hidden if set(pair) <= set(nodes)][:MOST_LINKS]
    for first, second in dashes:
        _connect(axes, nodes[first], nodes[second], 0, arrowstyle="-", color=HIDDEN, linestyle=(0, (4, 3)))
    for edge in arrows:
        start, end = nodes[edge.cause], nodes[edge.effect]
        width = 1 + 2 * np.sqrt(edge.score / arrows[0].score)
        _connect(axes, start, end, BEND, arrowstyle="-|>", color=LINK, linewidth=width, mutation_scale=16)
        _label_lag(axes, start, end, edge.lag)
    legend = [Line2D([], [], color=LINK, label="drives, this many steps later")]
    if causes.method == "graph":
        legend.append(Line2D([], [], color=HIDDEN, linestyle="--", label="hidden cause, or within one step"))
    axes.legend(handles=legend, loc="lower center", ncols=2, frameon=False, fontsize=9)
    drawn, found = len(arrows) + len(dashes), len(links) + len(causes.hidden)
    if drawn < found or not found:
        axes.set_title(f"The strongest {drawn} of {found:,} links" if found else "No link found", fontsize=10)
    axes.set(xlim=(-1.5, 1.5), ylim=(-1.4, 1.25), aspect="equal")
    axes.set_axis_off()


def _nodes(names: list[str], axes: Axes) -> dict[str, Text]:
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(names)) / len(names)
    box = {"boxstyle": "round,pad=0.4", "facecolor": "#f2f5f9", "edgecolor": "#8795a8"}
    size = 10 if len(names) <= 10 else 7
    return {
        name: axes.text(x, y, _label(name), ha="center", va="center", size=size, bbox=box, parse_math=False)
        for name, x, y in zip(names, np.cos(angles), np.sin(angles), strict=True)
    }


def _label(name: str) -> str:
    """Narrow, with SYMBOL.series on two lines."""
    short = name if len(name) <= 60 else f"{name[:30]}…{name[-29:]}"
    return "\n".join(textwrap.fill(part, 16) for part in re.split(r"(?<=\.)(?=\D)", short, maxsplit=1))


def _connect(axes: Axes, start: Text, end: Text, bend: float, **style: Any) -> None:
    line = {"connectionstyle": f"arc3,rad={bend}", "patchA": start, "patchB": end, "shrinkB": 6, **style}
    axes.annotate("", end.get_position(), start.get_position(), arrowprops=line, zorder=1)


def _label_lag(axes: Axes, start: Text, end: Text, lag: int | None) -> None:
    """On the arrow's curve, short of its middle, where the arrows across the circle all meet."""
    a, b = complex(*start.get_position()), complex(*end.get_position())
    place = a + 0.42 * (b - a) - 2j * 0.42 * 0.58 * BEND * (b - a)
    box = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": "none"}
    axes.text(place.real, place.imag, str(lag), color=LINK, size=9, ha="center", va="center", bbox=box)


def draw_correlations(result: CrossCorrelation, figure: Figure) -> None:
    """A panel for each of the pairs with the strongest lead."""
    pairs: list[tuple[str, str]] = []
    for edge in result.edges:
        if edge.lag is not None and (edge.effect, edge.cause) not in pairs and len(pairs) < MOST_PANELS:
            pairs.append((edge.cause, edge.effect))
    columns = min(len(pairs), 3)
    for place, pair in enumerate(pairs, 1):
        axes = figure.add_subplot(-(-len(pairs) // columns), columns, place)
        first, second = map(result.names.index, pair)
        band = result.band[:, first, second]
        axes.fill_between(result.by_lag, -band, band, color="#d9dee5")
        axes.bar(result.by_lag, result.correlation[:, first, second], 0.6, color=LINK)
        axes.set_title(" → ".join(map(_label, pair)), size=9, parse_math=False)
        axes.locator_params("x", integer=True)
    figure.supxlabel("Steps by which the first series leads", size=10)
    figure.supylabel(f"Correlation, with the {1 - result.alpha:.0%} band for unrelated series", size=10)

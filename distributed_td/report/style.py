"""What all figures share: colors, lettering, and the spelling of numbers and labels.

Everything is set on the artists, so matplotlib's global settings are never changed.
"""

from itertools import count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from distributed_td.report.text import printable

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
"""Okabe and Ito's colors, which stay apart under the common kinds of color blindness."""

INK, FAINT = "#222222", "#e4e4e4"
WIDTH = 5.2  # inches
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_LABEL, _LEGEND_LETTERS, _MOST_ENTRIES = 52, 66, 14


def set_title(figure: Figure, title: str) -> None:
    text = shortened(title)
    figure.suptitle(text, x=0.015, ha="left", size=10.5, weight="bold", color=INK, **LITERAL)


def label_axes(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set_facecolor("white")
    axes.set_xlabel(shortened(x_label), size=10, color=INK, **LITERAL)
    axes.set_ylabel(shortened(y_label), size=10, color=INK, **LITERAL)
    axes.tick_params(which="both", labelsize=9, colors=INK)
    axes.spines[:].set_color("#888888")


def add_legend(figure: Figure, entries: list[tuple[Any, str]]) -> None:
    """Below the axes, where it covers nothing. The figure grows to make room."""
    if len(entries) > _MOST_ENTRIES:
        more = Line2D([], [], alpha=0), f"and {len(entries) - _MOST_ENTRIES + 1} more"
        entries = [*entries[: _MOST_ENTRIES - 1], more]
    labels = [shortened(label) for _, label in entries]
    rows = next(n for n in count(1) if n == len(labels) or _letters(labels, n) <= _LEGEND_LETTERS)
    legend = figure.legend(
        [handle for handle, _ in entries],
        ["-"] * len(labels),
        loc="outside lower center",
        ncols=-(-len(labels) // rows),
        fontsize=9,
        frameon=False,
        columnspacing=1.2,
        borderpad=0.7,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, color=INK, **LITERAL)
    figure.set_figheight(figure.get_figheight() + 0.15 + 0.19 * rows)


def _letters(labels: list[str], rows: int) -> int:
    """The width of a legend, whose handles are as wide as six letters."""
    columns = np.array_split([len(label) for label in labels], -(-len(labels) // rows))
    return sum(max(column) + 6 for column in columns)


def shortened(label: str, longest: int = _LONGEST_LABEL) -> str:
    label, half = printable(label), longest // 2
    return label if len(label) <= longest else f"{label[: half - 1]}…{label[-half:]}"


def tick(value: float, position: Any = None) -> str:
    """A number in few letters, such as 250k."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return tick(value / size) + suffix
    return f"{value + 0.0:.6g}".replace("e-0", "e-").replace("-", "−")

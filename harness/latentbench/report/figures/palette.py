"""The color, marker and line style of each model, which are the same in all figures."""

from collections.abc import Sequence
from dataclasses import dataclass

COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#882255", "#777777"),
)
"""Colorblind-safe: six colors from Okabe and Ito's palette, two from Tol's, and a gray."""

_MARKER_GLYPHS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "P": "✚"}
_LINE_STYLES = ("solid", "dashed", "dotted", "dashdot")


@dataclass(frozen=True)
class PlotStyle:
    color: str
    marker: str
    glyph: str
    """The marker as a character."""
    line_style: str


type PlotStyles = dict[str, PlotStyle]


def assign_styles(models: Sequence[str]) -> PlotStyles:
    """Assign a style to each model. Pairs of color and marker repeat after 63 models."""
    styles, markers = {}, list(_MARKER_GLYPHS.items())
    for index, model in enumerate(models):
        color, marker = COLORS[index % len(COLORS)], markers[index % len(markers)]
        line_style = _LINE_STYLES[index // len(COLORS) % len(_LINE_STYLES)]
        styles[model] = PlotStyle(color, *marker, line_style)
    return styles

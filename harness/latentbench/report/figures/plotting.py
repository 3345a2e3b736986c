"""Plotting helpers shared by all figures: style, axes, legends, and SVG and PDF output."""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullLocator

from latentbench.interfaces.metric import ScoreInfo
from latentbench.report.figures.palette import PlotStyle, PlotStyles
from latentbench.report.formatting import wrap_name
from latentbench.report.results import ExperimentResult
from latentbench.stats.hypothesis_tests import Estimate

WIDTH = 8.0
GRAY = "#666666"
CHANCE_LINE: dict[str, Any] = {"color": GRAY, "ls": "dotted", "linewidth": 1, "zorder": 1}
SEPARATOR_LINE: dict[str, Any] = {"color": "#bbbbbb", "linewidth": 0.6}

_NAME_WIDTH = 30
_LINE_HEIGHT = 0.17
_CHARACTER_WIDTH = 0.07
_RC_PARAMS: dict[Any, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "svg.fonttype": "none",  # Render text in the viewer's fonts, which cover any script.
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
    "svg.hashsalt": "latentbench",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GRAY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "grid.color": "#ebebeb",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.4,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.2,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
}


def render_figure(plot: Callable[[], Figure]) -> tuple[str, bytes]:
    """Call `plot` under the report's style, not matplotlibrc. Return reproducible SVG and PDF."""
    file, pdf_file = io.StringIO(), io.BytesIO()
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_RC_PARAMS)
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure = plot()
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)  # Otherwise each `savefig` repeats the layout.
        figure.savefig(file, format="svg", metadata=metadata)
        figure.savefig(pdf_file, format="pdf", metadata={"CreationDate": None})
    svg = file.getvalue()
    svg = re.sub(r"<[^<>]+>", _round_coordinates, svg[svg.index("<svg") :])
    return re.sub(r">\n +<", ">\n<", svg), pdf_file.getvalue()


def _round_coordinates(tag: re.Match[str]) -> str:
    """Truncate the coordinates in an SVG tag to one decimal, to reduce the file size."""

    def format_attribute(attribute: re.Match[str]) -> str:
        value = re.sub(r"(\.\d)\d+", r"\1", attribute[2])
        value = re.sub(r"\s*([MLC])\s+", r"\1", value).strip()
        return f' {attribute[1]}="{value}"'

    return re.sub(r' (d|x|y)="([^"]*)"', format_attribute, tag[0])


def create_panels(count: int, max_columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """Create a grid of `count` axes, each `height` inches high."""
    column_count = min(count, max_columns)
    row_count = math.ceil(count / column_count)
    width = WIDTH if column_count > 1 else 0.7 * WIDTH
    figure = Figure((width, row_count * height), layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, i + 1) for i in range(count)]


def wrap_label(text: str, width: int = _NAME_WIDTH) -> str:
    return "\n".join(wrap_name(text, width))


def format_model_label(experiment: ExperimentResult, width: int = _NAME_WIDTH) -> str:
    return f"{wrap_label(experiment.model, width)} {experiment.group.symbol}".rstrip()


def get_line_options(style: PlotStyle, *, has_line: bool = True) -> dict[str, Any]:
    size, line_style = 8 if style.marker == "*" else 5, style.line_style if has_line else "none"
    return {"color": style.color, "marker": style.marker, "ms": size, "ls": line_style, "mew": 0.4}


def plot_interval(
    axes: Axes, estimate: Estimate, position: float, style: PlotStyle, *, is_vertical: bool = False
) -> None:
    """Plot an estimate with its error bar, at `position` on the other axis."""
    order = -1 if is_vertical else 1
    if estimate.low is not None and estimate.high is not None:
        bar = [estimate.low, estimate.high], [position, position]
        axes.plot(*bar[::order], color=style.color, solid_capstyle="butt")
    point = [estimate.value], [position]
    axes.plot(*point[::order], **get_line_options(style, has_line=False))


def clip_limits(limits: tuple[float, float], info: ScoreInfo) -> tuple[float, float]:
    """Clip axis limits to the score's bounds, with padding."""
    (low, high), (minimum, maximum) = limits, info.bounds
    low = low if minimum is None else max(low, minimum - 0.02)
    return low, high if maximum is None else min(high, maximum + 0.02)


def set_log_scale(axes: Axes, axis_name: str) -> None:
    """Use a log scale unless the plotted range is narrow. The tick labels need no mathtext."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if high / low < 5:
        axes.set(**{f"{axis_name}scale": "linear"})
    else:
        axis.set_major_locator(LogLocator(subs=(1,) if high / low > 100 else (1, 2, 5), numticks=7))
        axis.set_minor_locator(NullLocator())
    format_si = EngFormatter(sep="").format_eng
    axis.set_major_formatter(FuncFormatter(lambda x, _: format_si(x) if x >= 1 else f"{x:g}"))


def add_model_legend(
    figure: Figure, experiments: Iterable[ExperimentResult], styles: PlotStyles, *, has_line: bool
) -> None:
    options = ((e, get_line_options(styles[e.model], has_line=has_line)) for e in experiments)
    add_legend(figure, [(format_model_label(e), line_options) for e, line_options in options])


def add_legend(figure: Figure, entries: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """Add a legend of (label, line options) below the axes, and enlarge the figure to fit it."""
    labels = [label for label, _ in entries]
    max_length = max(len(line) for label in labels for line in label.split("\n"))
    max_columns = max(1, int(figure.get_figwidth() / (0.65 + _CHARACTER_WIDTH * max_length)))
    row_count = math.ceil(len(entries) / max_columns)
    columns = list(batched(labels, row_count, strict=False))
    line_count = row_count + max("".join(column).count("\n") for column in columns)
    figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * line_count + 0.1)
    handles = [Line2D([], [], **options) for _, options in entries]
    legend = figure.legend(
        handles, [""] * len(labels), loc="outside lower center", ncols=len(columns)
    )
    # Set the labels afterwards, because matplotlib drops any that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)

"""Retrieval curves, the tasks' curves and t-SNE projections."""

import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from latentbench.report.figures import plotting
from latentbench.report.figures.palette import COLORS, PlotStyles
from latentbench.report.results import ExperimentResult
from latentbench.storage.schema import Curve
from latentbench.utils.formatting import strip_control_characters

type _Points = list[tuple[float, float]]

_MARKERS_PER_CURVE = 6
_MAX_NAMED_LABELS = 30
_MAX_NAME_LENGTH = 24
_MAX_CLUSTER_RADIUS = 0.08
"""Largest median distance of a named label's points from their center, relative to the panel."""
_NAME_FONT_SIZE = 7


def plot_retrieval(experiments: Sequence[ExperimentResult], styles: PlotStyles) -> Figure:
    figure, (left, right) = plotting.create_panels(2, 2, 3.0)
    for axes, x_key in ((left, "fraction"), (right, "recall")):
        for index, experiment in enumerate(experiments):
            points = experiment.plots.retrieval
            step = max(1, len(points) // _MARKERS_PER_CURVE)
            x, y = ([point[key] for point in points] for key in (x_key, "precision"))
            options = plotting.get_line_options(styles[experiment.model])
            axes.plot(x, y, markevery=(index % step, step), **options)
        # The last cutoff retrieves the whole corpus, so its precision is the chance level.
        axes.axhline(experiments[0].plots.retrieval[-1]["precision"], **plotting.CHANCE_LINE)
    plotting.set_log_scale(left, "x")
    left.set(xlabel="fraction of the training texts retrieved", ylabel="precision")
    right.set(xlabel="recall", ylabel="precision")
    plotting.add_model_legend(figure, experiments, styles, has_line=True)
    return figure


def plot_curves(lines: Sequence[tuple[ExperimentResult, Curve]], styles: PlotStyles) -> Figure:
    figure, (axes,) = plotting.create_panels(1, 1, 3.0)
    for experiment, curve in lines:
        step = math.ceil(len(curve.points) / (2 * _MARKERS_PER_CURVE))
        options = plotting.get_line_options(styles[experiment.model])
        axes.plot(*zip(*curve.points, strict=True), markevery=step, **options)
    if curve.log_x:
        plotting.set_log_scale(axes, "x")
    axes.set(xlabel=curve.x_label, ylabel=curve.y_label)
    plotting.add_model_legend(figure, (e for e, _ in lines), styles, has_line=True)
    return figure


def plot_tsne(experiments: Sequence[ExperimentResult], labels: Sequence[str]) -> Figure:
    """Plot a panel for each model. With many labels, names in the panels replace the legend."""
    has_legend, count = len(labels) <= len(COLORS), len(experiments)
    tab20 = [to_hex(colormaps["tab20"](index)) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    colors = dict(zip(labels, cycle(COLORS if has_legend else tab20), strict=False))
    columns = min(count, 2 if not has_legend else 3 if count in (5, 6, 9) else 4)
    size = plotting.WIDTH / max(columns, 2)
    figure, panels = plotting.create_panels(count, columns, size)
    for axes, experiment in zip(panels, experiments, strict=True):
        _plot_projection(axes, experiment.plots.tsne, colors)
        axes.set_title(plotting.format_model_label(experiment, 24 if has_legend else 44))
        if not has_legend:
            _add_cluster_names(axes, experiment.plots.tsne, size)
    if has_legend:
        options = {"marker": "o", "ls": "none"}
        entries = [(plotting.wrap_label(k), options | {"color": c}) for k, c in colors.items()]
        plotting.add_legend(figure, entries)
    return figure


def _add_cluster_names(axes: Axes, positions: dict[str, _Points], panel_inches: float) -> None:
    """Write the names of compact labels above their centers, largest first and without overlap."""
    clusters, boxes = list[tuple[int, str, float, float]](), list[Bbox]()
    for label, points in ((label, points) for label, points in positions.items() if points[2:]):
        relative = axes.transLimits.transform(points)
        x, y = np.median(relative, axis=0)
        if np.median(np.linalg.norm(relative - (x, y), axis=1)) <= _MAX_CLUSTER_RADIUS:
            clusters.append((len(points), strip_control_characters(label), x, y))
    height = 1.6 * _NAME_FONT_SIZE / 72 / panel_inches
    for _, label, x, y in sorted(clusters, reverse=True):
        text = label if len(label) <= _MAX_NAME_LENGTH else f"{label[: _MAX_NAME_LENGTH - 1]}…"
        width = 0.44 * height * len(text)
        left, bottom = np.clip((x - width / 2, y + 0.01), 0.01, (0.99 - width, 0.99 - height))
        box = Bbox.from_bounds(left, bottom, width, height)
        if len(boxes) < _MAX_NAMED_LABELS and not box.count_overlaps(boxes):
            boxes.append(box)
            position, transform = (float(left + width / 2), float(bottom)), axes.transAxes
            artist = axes.text(*position, text, transform=transform, size=_NAME_FONT_SIZE)
            artist.set(ha="center", va="bottom", in_layout=False)
            artist.set_bbox({"color": "white", "alpha": 0.6, "lw": 0, "pad": 0.3})


def _plot_projection(axes: Axes, positions: dict[str, _Points], colors: dict[str, str]) -> None:
    by_color: dict[str, _Points] = {}
    for label, label_points in positions.items():
        by_color.setdefault(colors[label], []).extend(label_points)
    # Interleave the colors in layers, so that the last label does not hide the first.
    layer_count = math.ceil(8 / len(by_color))
    for layer in range(layer_count):
        for color, color_points in by_color.items():
            _plot_points(axes, color_points[layer::layer_count], color)
    points = np.array([point for label_points in positions.values() for point in label_points])
    q1, q3 = np.percentile(points, [25, 75], axis=0)
    fence = 1.5 * (q3 - q1)
    inliers = points[((q1 - fence <= points) & (points <= q3 + fence)).all(axis=1)]
    low, high = inliers.min(axis=0), inliers.max(axis=0)
    padding = np.maximum(0.05 * (high - low), 0.01)
    xlim, ylim = zip(low - padding, high + padding, strict=True)
    axes.set(xticks=[], yticks=[], xlim=xlim, ylim=ylim)
    axes.spines[:].set(visible=True, color="#dddddd")


def _plot_points(axes: Axes, points: _Points, color: str) -> None:
    """Plot one path of zero-length segments, whose SVG is a fifth of the size of markers'."""
    if points:
        path = np.repeat(np.array(points, dtype=float), 3, axis=0)
        path[2::3] = np.nan
        (line,) = axes.plot(*path.T, color=color, lw=3, solid_capstyle="round", snap=False)
        line.get_path().should_simplify = False

"""The overview figure: a panel of intervals for each dataset and primary score."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentbench.report.figures import plotting
from latentbench.report.figures.palette import PlotStyles
from latentbench.report.leaderboard import ScoreRanking

_LINE_HEIGHT = 0.19
_MARGIN_LINES = 4
_NAME_WIDTH = 26


def plot_overview(panels: Sequence[tuple[str, ScoreRanking]], styles: PlotStyles) -> Figure:
    """Plot the (dataset, ranking) panels in up to two columns of similar height."""
    line_counts = ["\n".join(_format_labels(ranking)).count("\n") + 1 for _, ranking in panels]
    heights = [_LINE_HEIGHT * (line_count + _MARGIN_LINES) for line_count in line_counts]
    split = min(range(1, len(heights) + 1), key=lambda i: max(sum(heights[:i]), sum(heights[i:])))
    columns = [column for column in (slice(split), slice(split, None)) if heights[column]]
    width = plotting.WIDTH * (1.1 if len(columns) > 1 else 0.7)
    figure = Figure((width, max(sum(heights[c]) for c in columns)), layout="constrained")
    subfigures = figure.subfigures(1, len(columns), squeeze=False, wspace=0.04)[0]
    for subfigure, column in zip(subfigures, columns, strict=True):
        unused_lines = (figure.get_figheight() - sum(heights[column])) / _LINE_HEIGHT
        padding = [unused_lines] if unused_lines > sum(line_counts[column]) / 2 else []
        ratios = [*line_counts[column], *padding]
        grid = subfigure.add_gridspec(len(ratios), height_ratios=ratios)
        for index, (dataset, ranking) in enumerate(panels[column]):
            _plot_panel(subfigure.add_subplot(grid[index]), dataset, ranking, styles)
    return figure


def _format_labels(ranking: ScoreRanking) -> list[str]:
    return [
        plotting.format_model_label(e, _NAME_WIDTH) + " !" * (e.model in ranking.flags)
        for e in ranking.experiments
    ]


def _plot_panel(axes: Axes, dataset: str, ranking: ScoreRanking, styles: PlotStyles) -> None:
    experiments, labels = ranking.experiments, _format_labels(ranking)
    edges = [0, *accumulate(label.count("\n") + 1 for label in labels)]
    centers = [(top + bottom) / 2 for top, bottom in pairwise(edges)]
    for y, experiment in zip(centers, experiments, strict=True):
        estimate, style = ranking.estimates[experiment.model], styles[experiment.model]
        plotting.plot_interval(axes, estimate, y, style)
        weight = "bold" if experiment.model in ranking.best_models else "normal"
        text, transform = ranking.formatter(estimate.value), axes.get_yaxis_transform()
        axes.text(1.02, y, text, transform=transform, va="center", weight=weight)
    if ranking.info.chance is not None:
        axes.axvline(ranking.info.chance, **plotting.CHANCE_LINE)
    axes.set_yticks(centers, labels)
    axes.set(xlim=plotting.clip_limits(axes.get_xlim(), ranking.info), ylim=(edges[-1], 0))
    axes.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
    axes.set_title(plotting.wrap_label(dataset, _NAME_WIDTH), weight="bold")
    axes.set_xlabel(plotting.wrap_label(ranking.info.title), color=plotting.GRAY)
    axes.spines["left"].set_visible(False)

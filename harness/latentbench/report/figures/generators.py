"""Per-label scores and temperature sweeps of generators."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from latentbench.report.figures import plotting
from latentbench.report.figures.palette import PlotStyles
from latentbench.report.leaderboard import ScoreRanking
from latentbench.report.results import ExperimentResult


def plot_label_scores(
    overall: ScoreRanking, by_label: Mapping[str, ScoreRanking], styles: PlotStyles
) -> Figure:
    experiments = overall.experiments
    label_height = min(max(0.11 * len(experiments) + 0.1, 0.4), 9 / len(by_label))
    figure, (axes,) = plotting.create_panels(1, 1, 0.7 + label_height * len(by_label))
    for row, ranking in enumerate(by_label.values()):
        for index, experiment in enumerate(experiments):
            if estimate := ranking.estimates.get(experiment.model):
                y, style = (
                    row + 0.8 * ((index + 0.5) / len(experiments) - 0.5),
                    styles[experiment.model],
                )
                plotting.plot_interval(axes, estimate, y, style)
        if row:
            axes.axhline(row - 0.5, **plotting.SEPARATOR_LINE)
    if overall.info.chance is not None:
        axes.axvline(overall.info.chance, **plotting.CHANCE_LINE)
    axes.set_yticks(range(len(by_label)), [plotting.wrap_label(label, 24) for label in by_label])
    axes.set(xlabel=plotting.wrap_label(overall.info.title), ylim=(len(by_label) - 0.5, -0.5))
    axes.set_xlim(plotting.clip_limits(axes.get_xlim(), overall.info))
    axes.yaxis.grid(False)
    plotting.add_model_legend(figure, experiments, styles, has_line=False)
    return figure


def plot_temperature_sweep(experiments: Sequence[ExperimentResult], styles: PlotStyles) -> Figure:
    """Plot the fields of `PlotData.temperatures`."""
    figure, panels = plotting.create_panels(2, 2, 3.0)
    for axes, y_key in zip(panels, ("conformance", "perplexity"), strict=True):
        for experiment in experiments:
            points = sorted(experiment.plots.temperatures, key=lambda point: point["temperature"])
            x, y = ([point[key] for point in points] for key in ("diversity", y_key))
            style = styles[experiment.model]
            axes.plot(x, y, **plotting.get_line_options(style))
            ringed = [point["temperature"] == 1 for point in points]
            axes.plot(x, y, "o", markevery=ringed, mfc="none", mec=style.color, ms=11, mew=0.8)
        axes.set(xlabel="diversity", ylabel=y_key)
    plotting.set_log_scale(panels[1], "y")
    plotting.add_model_legend(figure, experiments, styles, has_line=True)
    return figure

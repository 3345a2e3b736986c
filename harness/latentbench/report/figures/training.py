"""Quality against cost, and training curves."""

import math
from collections.abc import Sequence
from itertools import product

from matplotlib.figure import Figure

from latentbench.report.figures import plotting
from latentbench.report.figures.palette import PlotStyles
from latentbench.report.leaderboard import ScoreRanking
from latentbench.report.results import OUTPUT_VERBS, ExperimentResult

MIN_FIT_SECONDS = 0.01
"""Shorter fit times are plotted at this value."""

_MAX_POINTS = 100
_MARKERS_PER_CURVE = 4
_MAX_LOGGED_METRICS = 9


def plot_costs(ranking: ScoreRanking, styles: PlotStyles) -> Figure:
    """Plot the score against throughput and fit time, with a row of panels per hardware."""
    verb = OUTPUT_VERBS[ranking.info.output]
    x_labels = {f"{verb}_per_second": f"texts {verb}d per second", "fit_seconds": "seconds to fit"}
    hardware_names = list(dict.fromkeys(experiment.hardware for experiment in ranking.experiments))
    figure, panels = plotting.create_panels(2 * len(hardware_names), 2, 2.7)
    for axes, (hardware, cost) in zip(panels, product(hardware_names, x_labels), strict=True):
        for experiment in ranking.experiments:
            if experiment.hardware == hardware and (x := experiment.get_cost(cost)):
                estimate, style = ranking.estimates[experiment.model], styles[experiment.model]
                x = max(x, MIN_FIT_SECONDS)
                plotting.plot_interval(axes, estimate, x, style, is_vertical=True)
        if axes.has_data():
            plotting.set_log_scale(axes, "x")
            axes.set_ylim(plotting.clip_limits(axes.get_ylim(), ranking.info))
        axes.set(xlabel=x_labels[cost], ylabel=plotting.wrap_label(ranking.info.title))
        if len(hardware_names) > 1:
            axes.set_title(plotting.wrap_label(hardware, 44))
    plotting.add_model_legend(figure, ranking.experiments, styles, has_line=False)
    return figure


def list_logged_metrics(experiments: Sequence[ExperimentResult]) -> list[str]:
    points = (point for e in experiments for training in e.trainings for point in training.curve)
    return list(dict.fromkeys(name for point in points for name in point if name != "progress"))


def plot_training_curves(experiments: Sequence[ExperimentResult], styles: PlotStyles) -> Figure:
    names = list_logged_metrics(experiments)[:_MAX_LOGGED_METRICS]
    figure, panels = plotting.create_panels(len(names), 2 if len(names) in (2, 4) else 3, 2.3)
    for axes, name in zip(panels, names, strict=True):
        for experiment in experiments:
            for index, training in enumerate(experiment.trainings):
                if points := [(p["progress"], p[name]) for p in training.curve if name in p]:
                    points = points[:: -math.ceil(len(points) / _MAX_POINTS)]
                    options = plotting.get_line_options(styles[experiment.model])
                    options |= {"marker": "", "alpha": 0.3, "lw": 0.8} if index else {"zorder": 3}
                    step = math.ceil(len(points) / _MARKERS_PER_CURVE)
                    axes.plot(*zip(*points, strict=True), markevery=step, **options)
        low, high = axes.dataLim.intervaly
        if "loss" in name and 0 < 30 * low < high:
            plotting.set_log_scale(axes, "y")
        title = "validation score" if name == "validation" else name.replace("_", " ")
        axes.set_title(plotting.wrap_label(title))
        axes.set(xlabel="fraction of training", xticks=[0, 0.5, 1])
    plotting.add_model_legend(figure, experiments, styles, has_line=True)
    return figure

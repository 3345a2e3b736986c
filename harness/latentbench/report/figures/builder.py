"""Selection of a report's figures, with their file names and captions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import matplotlib.figure

from latentbench.report import notes
from latentbench.report.document import Figure
from latentbench.report.figures import encoders, generators, overview, training
from latentbench.report.figures.palette import COLORS, assign_styles
from latentbench.report.figures.plotting import render_figure
from latentbench.report.formatting import format_sentence_case, make_slugs
from latentbench.report.leaderboard import Leaderboard, ScoreRanking, select_hardest_labels
from latentbench.report.results import ExperimentResult
from latentbench.storage.schema import Curve

_MAX_LABELS = 20


class FigureBuilder:
    def __init__(self, models: Sequence[str], datasets: Sequence[str]) -> None:
        self._styles, self._slugs = assign_styles(models), make_slugs(datasets)

    def build_overview(self, leaderboards: Sequence[Leaderboard]) -> Iterator[Figure]:
        if panels := [(lb.dataset, ranking) for lb in leaderboards for ranking in lb.primary]:
            caption = [
                _describe_intervals(ranking for _, ranking in panels),
                *["Bold marks rank 1."] * any(ranking.best_models for _, ranking in panels),
                *notes.describe_groups(e for _, ranking in panels for e in ranking.experiments),
                *["! Flagged, and not ranked."] * any(ranking.flags for _, ranking in panels),
            ]
            files = render_figure(lambda: overview.plot_overview(panels, self._styles))
            yield Figure("overview", "Overview", " ".join(caption), *files)

    def build_encoder_figures(self, leaderboard: Leaderboard) -> Iterator[Figure]:
        if experiments := [e for e in leaderboard.experiments if e.plots.retrieval]:
            caption = (
                "Precision against the fraction retrieved, and against recall, for the first "
                "seed. The dotted line is chance."
            )
            plot = partial(encoders.plot_retrieval, experiments, self._styles)
            yield self._build_figure(leaderboard, "Retrieval", caption, plot)
        curves: dict[str, list[tuple[ExperimentResult, Curve]]] = {}
        for experiment in leaderboard.experiments:
            for curve in (curve for curve in experiment.plots.curves if curve.points):
                curves.setdefault(curve.title, []).append((experiment, curve))
        for title, lines in curves.items():
            plot_curves = partial(encoders.plot_curves, lines, self._styles)
            yield self._build_figure(leaderboard, title, lines[0][1].caption, plot_curves)
        if experiments := [e for e in leaderboard.experiments if e.plots.tsne]:
            caption = (
                "t-SNE of each model's vectors of the same test texts, colored by label. Cluster "
                "sizes and distances between clusters are not meaningful. Outliers are cropped."
            )
            labels = sorted({label for e in experiments for label in e.plots.tsne})
            if len(labels) > len(COLORS):
                caption += " Colors repeat. Labels whose texts lie together are named if they fit."
            plot = partial(encoders.plot_tsne, experiments, labels)
            yield self._build_figure(leaderboard, "Maps", caption, plot)

    def build_generator_figures(self, leaderboard: Leaderboard) -> Iterator[Figure]:
        for ranking in (r for r in leaderboard.primary if r.info.output == "samples"):
            if labels := leaderboard.get_label_rankings(ranking.name):
                caption = _describe_intervals([ranking])
                if len(labels) > _MAX_LABELS:
                    caption += f" These are the {_MAX_LABELS} hardest labels of {len(labels)}."
                    labels = select_hardest_labels(labels, _MAX_LABELS)
                plot = partial(generators.plot_label_scores, ranking, labels, self._styles)
                title = format_sentence_case(ranking.info.title)
                yield self._build_figure(leaderboard, title, caption, plot)
        if experiments := [e for e in leaderboard.experiments if e.plots.temperatures]:
            values = [point["temperature"] for e in experiments for point in e.plots.temperatures]
            caption = (
                f"Quality against diversity at temperatures from {min(values):g} to "
                f"{max(values):g}, for the first seed; a ring marks 1. Better is up and to the "
                "right for conformance, and down and to the right for perplexity."
            )
            plot = partial(generators.plot_temperature_sweep, experiments, self._styles)
            yield self._build_figure(leaderboard, "Temperature", caption, plot)

    def build_training_figures(self, leaderboard: Leaderboard) -> Iterator[Figure]:
        for ranking in (r for r in leaderboard.primary if len(r.experiments) > 1):
            title = f"Cost of {'generating' if ranking.info.output == 'samples' else 'encoding'}"
            caption = (
                "Quality, with its 95% interval, against throughput and against fit time "
                f"(plotted as at least {training.MIN_FIT_SECONDS} s)."
            )
            plot = partial(training.plot_costs, ranking, self._styles)
            yield self._build_figure(leaderboard, title, caption, plot)
        if experiments := [e for e in leaderboard.experiments if training.list_logged_metrics([e])]:
            caption = (
                "Metrics that each model logged on training or validation texts. Faint lines are "
                "other seeds. Losses are not comparable between models."
            )
            plot = partial(training.plot_training_curves, experiments, self._styles)
            yield self._build_figure(leaderboard, "Training", caption, plot)

    def _build_figure(
        self,
        leaderboard: Leaderboard,
        title: str,
        caption: str,
        plot: Callable[[], matplotlib.figure.Figure],
    ) -> Figure:
        file_stem = f"{self._slugs[leaderboard.dataset]}_{make_slugs([title])[title]}"
        return Figure(file_stem, title, caption, *render_figure(plot))


def _describe_intervals(rankings: Iterable[ScoreRanking]) -> str:
    has_chance = any(ranking.info.chance is not None for ranking in rankings)
    return "Means with 95% intervals." + " A dotted line is chance." * has_chance

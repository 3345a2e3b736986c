"""Data for the report's figures."""

from collections.abc import Mapping

import numpy as np
from sklearn.manifold import TSNE
from sklearn.metrics.pairwise import cosine_distances

from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.metric import Encoded, MultiLabelVectors
from latentbench.metrics.diversity import compute_diversity
from latentbench.metrics.judge import get_held_out_rows
from latentbench.metrics.judge_validation import validate_judge
from latentbench.metrics.labels import LabelledSplit, get_label_sets
from latentbench.metrics.perplexity import compute_perplexity
from latentbench.metrics.similarity_search import count_hits
from latentbench.storage.outputs import Samples
from latentbench.storage.schema import PlotData

_CURVE_POINT_COUNT = 30
_MAX_CURVE_QUERIES = 2500
_MAX_TSNE_TEXTS = 600
_TSNE_PERPLEXITY = 40
_TSNE_STEPS = 750


def compute_plot_data(
    encoded: Encoded | None, sweep: Mapping[str, Samples], corpus: Corpus
) -> PlotData:
    return PlotData(
        retrieval=compute_retrieval_curve(encoded.train, encoded.test) if encoded else [],
        tsne=compute_tsne(encoded.test) if encoded else {},
        temperatures=_score_temperatures(sweep, corpus),
    )


def _sample_rows(split: LabelledSplit, count: int) -> MultiLabelVectors:
    """Return the first rows, which are a fixed random sample because splits are sorted by hash."""
    return MultiLabelVectors(split.vectors[:count], get_label_sets(split)[:count])


def compute_retrieval_curve(train: LabelledSplit, test: LabelledSplit) -> list[dict[str, float]]:
    size = train.vectors.shape[0]
    points = np.concatenate([np.geomspace(1, size, _CURVE_POINT_COUNT), np.linspace(1, size, 11)])
    cutoffs = np.unique(points.round().astype(int)).tolist()
    hits = count_hits(train, _sample_rows(test, _MAX_CURVE_QUERIES), cutoffs)
    recalls = (hits.at_cutoffs / hits.recall_denominators[:, None]).mean(axis=0)
    return [
        {"fraction": k / size, "precision": round(hit_count / k, 5), "recall": round(recall, 6)}
        for k, hit_count, recall in zip(
            cutoffs, hits.at_cutoffs.mean(axis=0).tolist(), recalls.tolist(), strict=True
        )
    ]


def compute_tsne(test: LabelledSplit) -> dict[str, list[tuple[float, float]]]:
    """Return the positions of a sample of the texts that have exactly one label, by label."""
    label_sets = get_label_sets(test)
    rows = [row for row, labels in enumerate(label_sets) if len(labels) == 1][:_MAX_TSNE_TEXTS]
    if (count := len(rows)) < 4:
        return {}
    if (distances := cosine_distances(test.vectors[rows].astype(float))).max() < 1e-12:
        return {}
    labels = [label_sets[row][0] for row in rows]
    positions = TSNE(
        perplexity=min(_TSNE_PERPLEXITY, (count - 1) / 3),
        max_iter=_TSNE_STEPS,
        metric="precomputed",
        init="random",
        random_state=0,
    ).fit_transform(np.sqrt(distances))
    points: dict[str, list[tuple[float, float]]] = {label: [] for label in sorted({*labels})}
    for label, (x, y) in zip(labels, positions.tolist(), strict=True):
        points[label].append((round(x, 2), round(y, 2)))
    return points


def _score_temperatures(sweep: Mapping[str, Samples], corpus: Corpus) -> list[dict[str, float]]:
    if not (sweep and (validation := validate_judge(corpus)).judge and validation.judged_labels):
        return []
    held_out = get_held_out_rows(corpus)
    return [
        {
            "temperature": float(temperature),
            "conformance": validation.judge.score_conformance(samples)["conformance"].value,
            "diversity": compute_diversity(samples),
            "perplexity": compute_perplexity(samples, held_out),
        }
        for temperature, samples in zip(
            sweep, map(validation.select_samples, sweep.values()), strict=True
        )
    ]

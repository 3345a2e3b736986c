"""Clustering quality of document vectors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Encoded, Score, ScoreInfo
from latentbench.interfaces.parameters import parameter
from latentbench.metrics.labels import encode_labels
from latentbench.utils.arrays import argsort_by_content, find_used_columns, normalize_rows

_MAX_CLUSTER_COUNT = 256


@dataclass(frozen=True)
class Clustering:
    """V-measure of k-means on the L2-normalized test vectors, with one cluster per label.

    More than 256 labels are divided into disjoint subsets, which are clustered separately.
    """

    restarts: int = parameter(5, "Number of k-means runs. The lowest-inertia run is scored.", ge=1)

    version = 2

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        info = ScoreInfo(
            "V-measure",
            (0, 1),
            description="V-measure is the agreement of k-means clusters with the labels. With many "
            "labels, even random vectors score well above 0.",
            table="Probe and clustering",
            header=("k-means", "V-measure"),
            purpose="Clustering",
        )
        return {"v_measure": info}

    def score_vectors(self, encoded: Encoded) -> dict[str, Score]:
        from sklearn.cluster import KMeans

        vectors, labels = normalize_rows(encoded.test.vectors), encoded.test.labels
        order = np.array(argsort_by_content(vectors, labels))
        codes, items = encode_labels(labels, sorted(set(labels))), np.zeros(len(labels))
        subset_count = math.ceil((codes.max() + 1) / _MAX_CLUSTER_COUNT)
        for subset in range(subset_count):
            rows = order[codes[order] % subset_count == subset]
            points = vectors[rows]
            if subset_count > 1:
                points = points[:, find_used_columns(points)]
            k_means = KMeans(len(set(codes[rows])), n_init=self.restarts, random_state=0)
            items[rows] = _compute_v_measure_items(codes[rows], k_means.fit_predict(points))
        note = f"V-measure is the mean over {subset_count} disjoint subsets of the labels."
        return {"v_measure": Score.mean(items, note=note if subset_count > 1 else "")}


def _compute_v_measure_items(labels: NDArray[Any], clusters: NDArray[Any]) -> NDArray[np.float64]:
    """Return V-measure plus each text's first-order influence, for the confidence interval."""
    label_ids = np.unique(labels, return_inverse=True)[1]
    entropies = _compute_surprisals(label_ids) + _compute_surprisals(clusters)
    if not entropies.any():
        return np.ones(len(labels))
    information = 2 * (entropies - _compute_surprisals(label_ids * (clusters.max() + 1) + clusters))
    v_measure = information.mean() / entropies.mean()
    return np.asarray(v_measure + (information - v_measure * entropies) / entropies.mean())


def _compute_surprisals(groups: NDArray[Any]) -> NDArray[np.float64]:
    """Return the negative log relative frequency of each item's group."""
    return np.asarray(-np.log(np.bincount(groups)[groups] / len(groups)))

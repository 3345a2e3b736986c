"""Classification accuracy with few training texts for each label."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Curve, Encoded, Score, ScoreInfo
from latentbench.interfaces.parameters import parameter
from latentbench.metrics.labels import group_rows_by_label
from latentbench.metrics.logistic_regression import fit_multinomial
from latentbench.utils.arrays import find_used_columns

_MAX_ITERATIONS = 100
_TIE_TOLERANCE = 1e-9
_MAX_LABEL_DRAWS = 1600
"""Limit of labels times draws. The variance between draws falls with the number of labels."""
_CURVE_SHOTS = (1, 2, 4, 8, 16, 32)
_CURVE_DRAW_COUNT = 3
_MAX_CURVE_TRAINING_SIZE = 2500


@dataclass(frozen=True)
class FewShot:
    """Accuracy of a logistic regression on a few training texts per label, as in MTEB.

    The vectors are not normalized, and all models get the same draws. A model that was trained on
    the labels has seen more than the draw, so it gets no score.
    """

    shots: int = parameter(8, "Training texts per label.", ge=1)
    draws: int = parameter(10, "Random draws to average. Fewer above 160 labels.", ge=1)

    version = 1

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        train, test = data.label_counts["train"], data.label_counts["test"]
        info = ScoreInfo(
            "few-shot accuracy",
            (0, 1),
            chance=sum(test.get(label, 0) for label in train) / data.sizes["test"] / len(train),
            description=f"Few-shot accuracy is that of a logistic regression on {self.shots} "
            "training texts per label. A model that was trained on the labels has none.",
            table="Probe and clustering",
            header=("Few-shot", "accuracy"),
        )
        return {"few_shot_accuracy": info}

    def score_vectors(self, encoded: Encoded) -> dict[str, Score]:
        if encoded.uses_labels:
            return {}
        return {"few_shot_accuracy": Score.mean(_score_draws(encoded, self.shots, self.draws))}

    def compute_plot_data(self, encoded: Encoded) -> Mapping[str, Any]:
        """Return the curve of accuracy against the number of training texts per label."""
        sizes = [len(rows) for rows in group_rows_by_label(encoded.train).values()]
        limit = min(max(sizes), _MAX_CURVE_TRAINING_SIZE // len(sizes))
        if encoded.uses_labels or limit < _CURVE_SHOTS[1]:
            return {}
        points = [
            (float(shots), round(fmean(_score_draws(encoded, shots, _CURVE_DRAW_COUNT)), 5))
            for shots in _CURVE_SHOTS
            if shots <= limit
        ]
        caption = (
            "Test accuracy of a logistic regression on a few labelled texts of each class, "
            f"averaged over up to {_CURVE_DRAW_COUNT} draws. Models trained on labels are omitted."
        )
        title = "Accuracy against labels per class"
        return {"curves": [Curve(title, "Labels per class", "Accuracy", points, True, caption)]}


def _score_draws(encoded: Encoded, shots: int, draw_count: int) -> NDArray[np.float64]:
    """Return each test text's accuracy over the draws. Tied labels share the prediction."""
    members = group_rows_by_label(encoded.train)
    codes = {label: code for code, label in enumerate(members)}
    expected = np.array([codes.get(label, -1) for label in encoded.test.labels])
    sizes = [min(shots, len(rows)) for rows in members.values()]
    if sum(sizes) == len(encoded.train.labels):  # Every draw would be the whole training split.
        draw_count = 1
    draw_count = max(1, min(draw_count, _MAX_LABEL_DRAWS // len(members)))
    targets, correct = np.repeat(np.arange(len(sizes)), sizes), np.zeros(len(expected))
    for rng in map(np.random.default_rng, range(draw_count)):
        drawn = np.concatenate([rng.permutation(rows)[:shots] for rows in members.values()])
        train = encoded.train.vectors[drawn].astype(float)
        columns = find_used_columns(train)  # The other columns' weights would be 0.
        model = fit_multinomial(train[:, columns], targets, 1.0, _MAX_ITERATIONS)
        for rows, logits in model.iter_logits(encoded.test.vectors[:, columns]):
            is_best = logits >= logits.max(axis=1, keepdims=True) - _TIE_TOLERANCE
            correct[rows] += is_best[np.arange(len(logits)), expected[rows]] / is_best.sum(axis=1)
    return correct * (expected >= 0) / draw_count

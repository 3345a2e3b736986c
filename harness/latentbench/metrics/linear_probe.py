"""The linear probe, and its classification scores."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from statistics import fmean
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, softmax

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import (
    Encoded,
    EncodedMultiLabel,
    LabelledVectors,
    Score,
    ScoreInfo,
)
from latentbench.interfaces.model import Vectors
from latentbench.interfaces.parameters import parameter
from latentbench.metrics.labels import LabelledSplit, build_indicator, encode_labels
from latentbench.metrics.logistic_regression import LinearModel, fit_multinomial, fit_one_vs_rest
from latentbench.utils.arrays import argsort_by_content, normalize_rows

_DEFAULT_C = 10.0
_MAX_ITERATIONS = 1000
_CONFUSION_COUNT = 20
_THRESHOLD_FOLD_COUNT = 5
_THRESHOLD_ROW_COUNTS = (1000, 5000)  # Held-out rows that suffice, and their maximum in one fold.
_THRESHOLDS = (0.5, 0.4, 0.6, 0.7, 0.8, 0.33, 0.27, 0.22, 0.18, 0.14, 0.1, 0.07, 0.04, 0.02, 0.01)
_THRESHOLD_EXPONENTS = (0, 0.1, 0.2, 0.35, 0.5)


@dataclass(frozen=True)
class Probe:
    """A fitted classifier. Its logits are `(unit vector - mean) / scale @ weights + intercepts`.

    Attributes:
        mean: Mean of the L2-normalized training vectors, or zeros if they were sparse.
        scale: Square root of their total variance.
        weights: Of shape (dimensions, labels). CSR for sparse vectors with very many labels.
        intercepts: One for each label.
        labels: Label of each column of `weights`.
        thresholds: Probability from which each label is predicted. None for single-label data.
    """

    mean: NDArray[np.float64]
    scale: float
    weights: Vectors
    intercepts: NDArray[np.float64]
    labels: Sequence[str]
    thresholds: NDArray[np.float64] | None = None

    def predict_proba(self, vectors: Vectors) -> NDArray[np.float64]:
        """Return a matrix with the probability of each of `labels` for each vector."""
        logits = np.vstack(list(self._iter_logits(vectors)))
        return np.asarray(softmax(logits, axis=1) if self.thresholds is None else expit(logits))

    def predict(self, vectors: Vectors) -> list[Any]:
        """Return a label for each vector, or a list of labels if there are `thresholds`."""
        blocks = self._iter_logits(vectors)
        if self.thresholds is None:
            return [self.labels[code] for logits in blocks for code in logits.argmax(axis=1)]
        masks = (mask for logits in blocks for mask in expit(logits) >= self.thresholds)
        return [list(compress(self.labels, mask)) for mask in masks]

    def _iter_logits(self, vectors: Vectors) -> Iterator[NDArray[np.float64]]:
        model = LinearModel(self.weights, self.intercepts - self.mean @ self.weights / self.scale)
        return (logits for _, logits in model.iter_logits(normalize_rows(vectors) / self.scale))


def fit_probe(
    vectors: Vectors, labels: Sequence[str] | Sequence[Sequence[str]], c: float = _DEFAULT_C
) -> Probe:
    """Fit the classifier that `LinearProbe` scores.

    Args:
        vectors: Dense or sparse training vectors.
        labels: A label for each row, or a sequence of labels for a one-vs-rest classifier.
        c: Inverse strength of the L2 penalty.
    """
    inputs = normalize_rows(vectors)
    order = argsort_by_content(inputs, labels)
    inputs, targets = inputs[order], [labels[row] for row in order]
    mean = inputs.mean(axis=0)
    variance = (inputs * inputs).sum() / inputs.shape[0] - mean @ mean
    scale = float(np.sqrt(variance)) if variance > 1e-12 else 1.0
    if sparse.issparse(inputs):  # Centering would densify the matrix; the intercept absorbs it.
        inputs, mean = inputs / scale, np.zeros_like(mean)
    else:
        inputs = (inputs - mean) / scale
    if isinstance(targets[0], str):
        names = sorted(set(single_labels := cast(list[str], targets)))
        codes = encode_labels(single_labels, names)
        return Probe(mean, scale, *fit_multinomial(inputs, codes, 1 / c, _MAX_ITERATIONS), names)
    names = sorted({label for label_set in targets for label in label_set})
    indicator = build_indicator(targets, names)
    model = fit_one_vs_rest(inputs, indicator, 1 / c, _MAX_ITERATIONS)
    return Probe(mean, scale, *model, names, _select_thresholds(inputs, indicator, 1 / c))


def _select_thresholds(inputs: Any, targets: sparse.csr_array, alpha: float) -> NDArray[np.float64]:
    """Return the thresholds with the best sum of micro-F1 and macro-F1 on held-out training rows.

    Each candidate is `threshold * relative_frequency ** exponent`. These two parameters cannot
    overfit a rare label, as a threshold of its own would.
    """
    shuffled = np.random.default_rng(0).permutation(inputs.shape[0])
    (enough, limit), blocks, held_out = _THRESHOLD_ROW_COUNTS, [], list[int]()
    for fold in np.array_split(shuffled, min(_THRESHOLD_FOLD_COUNT, len(shuffled))):
        if len(held_out) < enough and len(rows := np.setdiff1d(shuffled, fold[:limit])):
            model = fit_one_vs_rest(inputs[rows], targets[rows], alpha, _MAX_ITERATIONS)
            blocks += [expit(x, dtype="f") for _, x in model.iter_logits(inputs[fold[:limit]])]
            held_out += fold[:limit].tolist()
    frequencies = targets.sum(axis=0) / targets.sum(axis=0).max()
    candidates = [t * frequencies**power for power in _THRESHOLD_EXPONENTS for t in _THRESHOLDS]
    if not (held_out and (expected := targets[held_out]).nnz):
        return np.asarray(candidates[0])
    probabilities, counts = np.vstack(blocks), expected.sum(axis=0)
    positives = expected.nonzero()

    def compute_f1_sum(thresholds: NDArray[np.float64]) -> float:
        predicted = probabilities >= thresholds
        hits = 2 * np.bincount(positives[1], predicted[positives], len(counts))
        totals = counts + predicted.sum(axis=0)
        return float(hits.sum() / totals.sum() + fmean(hits[counts > 0] / totals[counts > 0]))

    return np.asarray(max(candidates, key=compute_f1_sum))


@dataclass(frozen=True)
class LinearProbe:
    """Accuracy and F1 of a logistic regression on the vectors, one-vs-rest for multi-label data.

    Vectors are L2-normalized and then scaled to unit total variance, so that the strength of the
    penalty does not depend on the variance of a model's vectors.
    """

    c: float = parameter(_DEFAULT_C, "Inverse strength of the L2 penalty.", gt=0)

    version = 3

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        train, test = data.label_counts["train"], data.label_counts["test"]
        size, is_multi_label = data.sizes["test"], data.task == "multi-label"
        table = "Probe" if is_multi_label else "Probe and clustering"
        legend = "The probe is a logistic regression that is fitted on the training vectors."
        info = partial(ScoreInfo, bounds=(0, 1), description=legend, table=table)
        macro_f1 = partial(info, "probe macro-F1", header=("Probe", "macro-F1"))
        # Each chance level is that of the best classifier that ignores its input.
        counts = np.array([test.get(label, 0) for label, _ in Counter(train).most_common()])
        if not is_multi_label:
            return {
                "probe_accuracy": info(
                    "probe accuracy",
                    chance=float(counts[0] / size),
                    header=("Probe", "accuracy"),
                    is_monitored=True,
                ),
                "probe_macro_f1": macro_f1(chance=1 / len(test), purpose="Classification"),
            }
        totals = size * np.arange(1, len(counts) + 1) + sum(test.values())
        return {
            "probe_micro_f1": info(
                "probe micro-F1",
                chance=float((2 * counts.cumsum() / totals).max()),
                header=("Probe", "micro-F1"),
                purpose="Classification",
            ),
            "probe_macro_f1": macro_f1(
                chance=fmean(2 * count / (size + count) for count in test.values()), in_summary=True
            ),
        }

    def score_vectors(self, encoded: Encoded) -> dict[str, Score]:
        return self.score_folds([encoded])

    def score_multi_label(self, encoded: EncodedMultiLabel) -> dict[str, Score]:
        return self.score_folds([encoded])

    def score_folds(self, folds: Sequence[Encoded | EncodedMultiLabel]) -> dict[str, Score]:
        """Score the pooled predictions. A fold has too few texts per label for an unbiased F1."""
        expected, predicted = list[Any](), list[Any]()
        for fold in folds:
            probe = fit_probe(fold.train.vectors, _get_targets(fold.train), self.c)
            expected += _get_targets(fold.test)
            predicted += probe.predict(fold.test.vectors)
        if isinstance(folds[0], EncodedMultiLabel):
            items = compute_f1_items(expected, predicted)
            return {f"probe_{average}_f1": Score.mean(items[average]) for average in items}
        pairs = list(zip(expected, predicted, strict=True))
        self._errors.update(pair for pair in pairs if pair[0] != pair[1])
        items = compute_f1_items([[x] for x in expected], [[x] for x in predicted])
        return {
            "probe_accuracy": Score.mean([true == actual for true, actual in pairs]),
            "probe_macro_f1": Score.mean(items["macro"]),
        }

    def compute_plot_data(self, encoded: object) -> Mapping[str, Any]:
        """Return the most frequent errors of all the folds that this instance has scored."""
        errors = sorted(self._errors.items(), key=lambda item: (-item[1], item[0]))
        return {"confusions": [(*pair, count) for pair, count in errors[:_CONFUSION_COUNT]]}

    @cached_property
    def _errors(self) -> Counter[tuple[str, str]]:
        return Counter()


def _get_targets(split: LabelledSplit) -> Sequence[str] | Sequence[Sequence[str]]:
    return split.labels if isinstance(split, LabelledVectors) else split.label_sets


def compute_f1_items(
    expected: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]
) -> dict[str, NDArray[np.float64]]:
    """Return `micro` and `macro` F1 plus each text's influence, for the confidence interval.

    The macro average is over the labels in `expected`.
    """
    names = sorted({label for labels in (*expected, *predicted) for label in labels})
    y_true, y_pred = build_indicator(expected, names), build_indicator(predicted, names)
    cells, size = (y_true + y_pred).tocoo(), len(expected)
    (rows, labels), totals = cells.coords, cells.data
    hits, is_scored = totals * (totals == 2), np.isin(labels, y_true.indices)
    by_row = [np.bincount(rows, values, size) for values in (hits, totals)]
    by_cell = [values[is_scored] for values in (hits, totals, rows, labels)]
    return {
        "micro": _compute_mean_ratio_items(size, *by_row, np.arange(size), np.zeros(size)),
        "macro": _compute_mean_ratio_items(size, *by_cell),
    }


def _compute_mean_ratio_items(size: int, *cells: NDArray[Any]) -> NDArray[np.float64]:
    """Return the mean over groups of a ratio of sums, plus the jackknife influence of each row.

    `cells` are the numerator, denominator, row and group of each term of the sums. The first-order
    influence would underestimate the variance of a group with few terms.
    """
    numerators, denominators, rows, keys = cells
    groups = np.unique(keys, return_inverse=True)[1]
    totals = np.bincount(groups, denominators)
    ratios = np.bincount(groups, numerators) / totals
    changes = (numerators - ratios[groups] * denominators) / (totals[groups] - denominators).clip(1)
    influence = np.bincount(rows, changes, size) * (size - 1) / len(ratios)
    return np.asarray(ratios.mean() + influence - math.fsum(influence) / size)

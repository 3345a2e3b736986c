"""Validation of the judge on real text, which selects the labels that generators are scored on."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from latentbench.interfaces.dataset import Corpus, Row
from latentbench.metrics.casing import normalize_row_case
from latentbench.metrics.judge import Judge, get_judge, get_judge_rows
from latentbench.metrics.references import Samples
from latentbench.metrics.thread_limits import limit_threads
from latentbench.utils.formatting import format_labels

_MIN_JUDGE_TEXT_COUNT = 2
_MAX_VALIDATION_TEXTS_PER_LABEL = 1000
_Z_SCORE = 1.96
_MIN_MARGIN = 0.4
"""Minimum of recall minus false positive rate, as a multiple of the chance level."""
_MIN_COVERAGE = 0.5


@dataclass(frozen=True)
class JudgeValidation:
    """The default judge of a corpus, tested on the training split, which it was not fitted on.

    Attributes:
        judge: None if fewer than two labels have enough held-out texts.
        recalls: Recall on real text, for each of the judge's labels.
        judged_labels: Labels that the judge recognizes clearly above chance. Empty if they are
            fewer than two, or have less than half of the training texts.
        note: A sentence on the labels that are not evaluated, if there are any.
    """

    judge: Judge | None
    recalls: dict[str, float]
    judged_labels: list[str]
    note: str

    def select_samples(self, samples: Samples) -> Samples:
        """Keep the judged labels. Without any, drop only the labels with too few texts."""
        labels = self.judged_labels or self.recalls
        return {label: texts for label, texts in samples.items() if label in labels} or samples


def validate_judge(corpus: Corpus) -> JudgeValidation:
    """Return the cached validation of the corpus's default judge."""
    splits = get_judge_rows(corpus), corpus.train
    return _validate_judge(*(normalize_row_case(rows, corpus.language) for rows in splits))


@lru_cache(maxsize=4)
def _validate_judge(rows: tuple[Row, ...], train: tuple[Row, ...]) -> JudgeValidation:
    counts, train_counts = (Counter(row.label for row in split) for split in (rows, train))
    labels = sorted(label for label in train_counts if counts[label] >= _MIN_JUDGE_TEXT_COUNT)
    if len(labels) < 2:
        note = (
            f"Conformance is not evaluated: the judge needs 2 labels with at least "
            f"{_MIN_JUDGE_TEXT_COUNT} held-out texts each, and has {len(labels)}."
        )
        return JudgeValidation(None, {}, [], note)
    with limit_threads():
        judge = get_judge(tuple(row for row in rows if counts[row.label] >= _MIN_JUDGE_TEXT_COUNT))
    tested = [
        r for r in train[: _MAX_VALIDATION_TEXTS_PER_LABEL * len(labels)] if r.label in labels
    ]
    expected = np.array([row.label for row in tested])
    predicted = judge.predict([row.text for row in tested])
    recalls, judged = {}, []
    for label in labels:
        hits, false_positives = (
            predicted[(expected == label) == x] == label for x in (True, False)
        )
        recalls[label] = hits.sum().item() / max(1, len(hits))
        if _compute_min_difference(hits, false_positives) > _MIN_MARGIN / len(labels):
            judged.append(label)
    if len(judged) < 2 or sum(train_counts[x] for x in judged) < _MIN_COVERAGE * len(train):
        note = (
            f"Conformance is not evaluated: the judge, fitted on {len(rows):,} texts, is clearly "
            f"above chance on real text for {len(judged)} of {len(train_counts)} labels. Its mean "
            f"recall is {np.mean([*recalls.values()]):.2f}, and chance is {1 / len(labels):.2f}."
        )
        return JudgeValidation(judge, recalls, [], note)
    omitted = train_counts.keys() - judged
    note = (
        f"Labels not evaluated for generators, as the judge is not clearly above chance on their "
        f"real texts ({len(omitted):,}): {format_labels(omitted)}."
    )
    return JudgeValidation(judge, recalls, judged, note if omitted else "")


def _compute_min_difference(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """Return the lower limit of the 95% Agresti-Caffo interval of a difference of proportions."""
    sizes = np.array([len(first), len(second)]) + 2
    rates = (np.array([first.sum(), second.sum()]) + 1) / sizes
    return float(rates[0] - rates[1] - _Z_SCORE * np.sqrt((rates * (1 - rates) / sizes).sum()))

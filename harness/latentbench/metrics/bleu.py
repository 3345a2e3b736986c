"""BLEU and Self-BLEU of generated samples."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Sampled, Score, ScoreInfo, compute_macro_average
from latentbench.interfaces.text import get_ngrams, tokenize
from latentbench.metrics.casing import apply_language_casing

ORDERS = (2, 3, 4, 5)
_EPSILON = 0.1  # Replaces a match count of zero, as in NLTK's smoothing method 1.


class Bleu:
    """BLEU-2 to BLEU-5 against the test split, and Self-BLEU against a label's other samples.

    Each score is the mean of NLTK's `sentence_bleu` with smoothing method 1.
    """

    version = 1

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        return {
            f"{prefix}_{n}": ScoreInfo(f"{title}-{n}", (0, 1), table="Overlap")
            for prefix, title in (("bleu", "BLEU"), ("self_bleu", "Self-BLEU"))
            for n in ORDERS
        }

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        sampled = apply_language_casing(sampled)
        test_references = BleuReferences(NgramCounts(row.text) for row in sampled.corpus.test)
        bleu, self_bleu = {}, {}
        for label, texts in sampled.samples.items():
            samples = [NgramCounts(text) for text in texts]
            references = BleuReferences(samples)
            bleu[label] = [test_references.compute_bleu(sample) for sample in samples]
            self_bleu[label] = [references.compute_bleu(s, leave_one_out=True) for s in samples]
        scores = {}
        for n in ORDERS:
            scores[f"bleu_{n}"] = _compute_mean_bleu(bleu, n)
            self_bleu_value = _compute_mean_bleu(self_bleu, n).value
            scores[f"self_bleu_{n}"] = Score(self_bleu_value, higher_is_better=False)
        return scores


class NgramCounts:
    """Token count and n-gram counts of one text."""

    def __init__(self, text: str) -> None:
        tokens = tokenize(text)
        self.length = len(tokens)
        self.ngrams = Counter([g for n in range(1, ORDERS[-1] + 1) for g in get_ngrams(tokens, n)])


class BleuReferences:
    """Reference index that stores the two highest counts of each n-gram, for leave-one-out."""

    def __init__(self, references: Iterable[NgramCounts]) -> None:
        self._lengths: list[int] = []
        self._max_counts: dict[tuple[str, ...], int] = {}
        self._second_counts: dict[tuple[str, ...], int] = {}
        for reference in references:
            self._lengths.append(reference.length)
            for ngram, count in reference.ngrams.items():
                max_count = self._max_counts.get(ngram, 0)
                if count > max_count:
                    self._max_counts[ngram], count = count, max_count
                if count and count > self._second_counts.get(ngram, 0):
                    self._second_counts[ngram] = count
        self._lengths.sort()

    def compute_bleu(self, sample: NgramCounts, *, leave_one_out: bool = False) -> dict[int, float]:
        """Return BLEU by order. With `leave_one_out`, exclude `sample` from the references."""
        length, matches = sample.length, [0] * ORDERS[-1]
        for ngram, count in sample.ngrams.items():
            max_count = self._max_counts.get(ngram, 0)
            if leave_one_out and count == max_count:
                max_count = self._second_counts.get(ngram, 0)
            if max_count:
                matches[len(ngram) - 1] += min(count, max_count)
        if not matches[0]:
            return dict.fromkeys(ORDERS, 0.0)
        log_precisions = [
            math.log((count or _EPSILON) / max(1, length - n)) for n, count in enumerate(matches)
        ]
        log_brevity = min(0.0, 1 - self._find_closest_length(length, leave_one_out) / length)
        return {n: math.exp(log_brevity + sum(log_precisions[:n]) / n) for n in ORDERS}

    def _find_closest_length(self, length: int, leave_one_out: bool) -> int:
        index = bisect_left(self._lengths, length)
        upper = index + leave_one_out
        candidates = self._lengths[max(0, index - 1) : index] + self._lengths[upper : upper + 1]
        return min(candidates, key=lambda candidate: abs(candidate - length))


def _compute_mean_bleu(bleu: dict[str, list[dict[int, float]]], n: int) -> Score:
    """Return the macro average of BLEU-`n`, given each sample's scores by label."""
    return compute_macro_average({label: [s[n] for s in scores] for label, scores in bleu.items()})

"""Perplexity of generated samples under an interpolated Kneser-Ney language model."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from statistics import fmean

from latentbench.interfaces.dataset import DataSummary, Row
from latentbench.interfaces.metric import Sampled, Score, ScoreInfo
from latentbench.interfaces.text import get_ngrams, tokenize
from latentbench.metrics.casing import apply_language_casing
from latentbench.metrics.judge import get_held_out_rows

OPEN_VOCABULARY_SIZE = 1_000_000
"""Vocabulary size of the uniform base distribution. If all unseen words mapped to one `<unk>`
token, it would have a high probability, and a model could lower its perplexity by emitting it."""

_DISCOUNT = 0.75
_ORDER = 3

type Ngram = tuple[str, ...]


class Perplexity:
    """Perplexity of the samples under a Kneser-Ney trigram model of the held-out texts."""

    version = 1

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        info = ScoreInfo(
            "perplexity",
            (1, None),
            table="Generation",
            header=("Perplexity", ""),
            is_monitored=True,
        )
        return {"perplexity": info}

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        sampled = apply_language_casing(sampled)
        value = compute_perplexity(sampled.samples, get_held_out_rows(sampled.corpus))
        return {"perplexity": Score(value, higher_is_better=False)}


class KneserNey:
    """Interpolated Kneser-Ney trigram model of tokenized texts."""

    def __init__(self, texts: Iterable[Sequence[str]]) -> None:
        order_counts = Counter(ngram for text in texts for ngram in _get_padded_ngrams(text))
        self._counts = Counter(order_counts)
        for _ in range(_ORDER - 1):  # Lower orders use continuation counts.
            order_counts = Counter(ngram[1:] for ngram in order_counts)
            self._counts.update(order_counts)
        self._context_totals: Counter[Ngram] = Counter()
        self._successor_counts = Counter(ngram[:-1] for ngram in self._counts)
        for ngram, count in self._counts.items():
            self._context_totals[ngram[:-1]] += count

    def compute_probability(self, ngram: Ngram) -> float:
        """Return the probability of the last token of `ngram`, given the preceding tokens."""
        if not ngram:
            return 1 / OPEN_VOCABULARY_SIZE
        context, lower_order = ngram[:-1], self.compute_probability(ngram[1:])
        if not (total := self._context_totals[context]):
            return lower_order
        backoff_mass = _DISCOUNT * self._successor_counts[context]
        return (max(self._counts[ngram] - _DISCOUNT, 0) + backoff_mass * lower_order) / total

    def compute_surprisals(self, tokens: Sequence[str]) -> list[float]:
        """Return the negative log-probability, in nats, of each token and of the end token."""
        return [-math.log(self.compute_probability(g)) for g in _get_padded_ngrams(tokens)]


def _get_padded_ngrams(tokens: Sequence[str]) -> list[Ngram]:
    return get_ngrams([*["<s>"] * (_ORDER - 1), *tokens, "</s>"], _ORDER)


def compute_perplexity(samples: Mapping[str, Sequence[str]], references: tuple[Row, ...]) -> float:
    """Return the per-token perplexity of `samples` under a trigram model of `references`."""
    model = fit_language_model(references)
    sequences = (tokenize(text) for texts in samples.values() for text in texts)
    return math.exp(fmean(s for tokens in sequences for s in model.compute_surprisals(tokens)))


@lru_cache(maxsize=4)
def fit_language_model(rows: tuple[Row, ...]) -> KneserNey:
    return KneserNey(tokenize(row.text) for row in rows)

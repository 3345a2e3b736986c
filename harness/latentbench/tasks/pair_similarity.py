"""Pairs of texts with a similarity score, or with 0 and 1."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from latentbench.data.splits import InsufficientDataError, hash_text
from latentbench.interfaces.dataset import Corpus, DataSummary, Row, TextPair
from latentbench.interfaces.metric import EncodedPairs, OutputKind
from latentbench.interfaces.model import TrainingData, Vectors
from latentbench.metrics.pair_similarity import PairSimilarity, compute_average_precision_items
from latentbench.storage.outputs import TrialOutputs
from latentbench.storage.schema import Examples, PlotData
from latentbench.tasks.base import EncoderInput, Task, parse_number, parse_text
from latentbench.tasks.examples import QUERY_COUNT, find_neighbors

_STRATUM_COUNT = 5


class PairSimilarityTask(Task[TextPair]):
    name = "pair-similarity"
    unit = "pairs"
    supervision = "uses_pairs"
    metric_methods: ClassVar[Mapping[OutputKind, str]] = {"vectors": "score_pairs"}

    def matches_example(self, example: Sequence[Any]) -> bool:
        return len(example) == 3 and not isinstance(example, str)

    def parse_example(self, example: Sequence[Any]) -> TextPair:
        text_a, text_b, score = example
        return TextPair(parse_text(text_a), parse_text(text_b), parse_number(score, "score"))

    def get_texts(self, example: TextPair) -> Sequence[str]:
        return (example.text_a, example.text_b)

    def get_labels(self, example: TextPair) -> Sequence[str]:
        return ()

    def assign_strata(self, examples: Sequence[TextPair]) -> Iterable[str]:
        """Return the quantile of each score, or the score if there are few distinct ones."""
        scores = sorted(pair.score for pair in examples)
        if len(set(scores)) <= _STRATUM_COUNT:
            return (str(pair.score) for pair in examples)
        return (str(_STRATUM_COUNT * bisect_left(scores, p.score) // len(scores)) for p in examples)

    def parse_corpus(self, corpus: Corpus) -> Corpus:
        """Also group each pair with its reverse, and with the groups that have one of its texts."""
        corpus = super().parse_corpus(corpus)
        grouped = {text for group in corpus.groups for text in group}
        groups: dict[frozenset[str], set[str]] = defaultdict(set)
        for pair in (*corpus.train, *corpus.validation, *corpus.test):
            texts = self.get_texts(pair)
            groups[frozenset(texts)] |= {"\n".join(texts), *grouped.intersection(texts)}
        return replace(corpus, groups=[*corpus.groups, *(g for g in groups.values() if len(g) > 1)])

    def split_corpus(self, corpus: Corpus) -> Corpus:
        corpus = super().split_corpus(self.remove_test_examples(corpus))
        if len(scores := {pair.score for pair in corpus.test}) < 2:
            raise InsufficientDataError(
                "Insufficient data: the test split must have at least 2 different scores, got "
                f"{len(corpus.test)} pairs with the score {min(scores):g}."
            )
        held_out = set(_list_texts([*corpus.validation, *corpus.test]))
        return replace(corpus, unlabelled=[t for t in corpus.unlabelled if t not in held_out])

    def summarize_corpus(self, corpus: Corpus) -> DataSummary:
        summary = super().summarize_corpus(corpus)
        if not _is_binary(corpus):
            return summary
        scores = np.array([pair.score for pair in corpus.test])
        chance = fmean(compute_average_precision_items(np.zeros(len(scores)), scores))
        levels = {"average_precision": chance}
        return replace(summary, relevant_fraction=fmean(scores), chance_levels=levels)

    def get_primary_scores(self, data: DataSummary) -> Sequence[str]:
        return ("spearman",) if data.relevant_fraction is None else ("average_precision",)

    def get_training_data(self, corpus: Corpus, is_supervised: bool) -> TrainingData:
        return TrainingData(
            texts=_list_texts(corpus.train),
            unlabelled=list(corpus.unlabelled),
            validation_texts=_list_texts(corpus.validation),
            language=corpus.language,
            pairs=list(corpus.train) if is_supervised else (),
            task=self.name,
        )

    def create_validator(self, corpus: Corpus) -> _Validator:
        return _Validator(corpus.validation, _is_binary(replace(corpus, test=())))

    def get_encoder_inputs(self, corpus: Corpus) -> dict[str, EncoderInput]:
        return {
            "test_a": EncoderInput([pair.text_a for pair in corpus.test]),
            "test_b": EncoderInput([pair.text_b for pair in corpus.test]),
        }

    def get_metric_inputs(self, outputs: TrialOutputs, corpus: Corpus) -> dict[OutputKind, object]:
        first, second = outputs.vectors["test_a"], outputs.vectors["test_b"]
        scores = [pair.score for pair in corpus.test]
        return {"vectors": EncodedPairs(first, second, scores, _is_binary(corpus))}

    def build_report_data(self, outputs: TrialOutputs, corpus: Corpus) -> tuple[PlotData, Examples]:
        """Search all second texts for the first texts of the pairs with the highest scores."""
        pairs = corpus.test
        rows = sorted(range(len(pairs)), key=lambda row: -pairs[row].score)[:QUERY_COUNT]

        def get_result(query: int, row: int) -> Row:
            is_paired = pairs[row].text_b == pairs[rows[query]].text_b
            return Row(pairs[row].text_b, "similar pair" if is_paired else "another pair")

        queries = [Row(pairs[row].text_a, "similar pair") for row in rows]
        first, second = outputs.vectors["test_a"][rows], outputs.vectors["test_b"]
        return PlotData(), Examples(neighbors=find_neighbors(queries, first, second, get_result))


@dataclass(frozen=True)
class _Validator:
    pairs: Sequence[TextPair]
    is_binary: bool

    def score_vectors(self, train: Vectors, validation: Vectors, *_: object) -> float:
        rows = {text: row for row, text in enumerate(_list_texts(self.pairs))}
        encoded = EncodedPairs(
            validation[[rows[pair.text_a] for pair in self.pairs]],
            validation[[rows[pair.text_b] for pair in self.pairs]],
            [pair.score for pair in self.pairs],
            self.is_binary,
        )
        scores = PairSimilarity().score_pairs(encoded)
        return scores["average_precision" if self.is_binary else "spearman"].value


def _list_texts(pairs: Iterable[TextPair]) -> list[str]:
    """Return the distinct texts, in an order that does not reveal which form a pair."""
    return sorted({text for pair in pairs for text in (pair.text_a, pair.text_b)}, key=hash_text)


def _is_binary(corpus: Corpus) -> bool:
    return all(pair.score in (0, 1) for pair in (*corpus.train, *corpus.validation, *corpus.test))

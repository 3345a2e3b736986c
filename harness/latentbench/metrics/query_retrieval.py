"""Ranking scores of queries against documents with graded relevance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Curve, EncodedQueries, Score, ScoreInfo
from latentbench.metrics.similarity_search import ExpectedRanking, Ranks, rank_relevant_documents

_SHALLOW, _DEEP = 10, 100
_DISCOUNTS = 1 / np.log2(np.arange(_SHALLOW) + 2)
_CURVE_CUTOFFS = np.array([1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000])
_TITLES = {
    "ndcg_at_10": "nDCG@10",
    "recall_at_100": "recall@100",
    "mrr_at_10": "MRR@10",
    "map_at_100": "MAP@100",
}
_LEGEND = (
    "Each test query ranks all documents by the model's similarity. nDCG is the normalized "
    "discounted cumulative gain, MRR the mean reciprocal rank and MAP the mean average precision, "
    "each over the number of results after the @."
)


@dataclass(frozen=True)
class QueryRetrieval:
    """nDCG@10, recall@100, MRR@10 and MAP@100, as trec_eval defines them.

    Ties contribute their expected value under a random order.
    """

    version = 1

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        info = partial(
            ScoreInfo, description=_LEGEND, table=None, purpose="Search", in_summary=True
        )
        return {n: info(title, (0, 1), data.chance_levels.get(n)) for n, title in _TITLES.items()}

    def score_queries(self, encoded: EncodedQueries) -> dict[str, Score]:
        self._ranks.extend(ranks := rank_relevant_documents(encoded))
        return _score_ranks(ranks, encoded.relevance)

    def compute_plot_data(self, encoded: EncodedQueries) -> Mapping[str, Any]:
        """Return the curve of recall against the cutoff, over all folds that were scored."""
        cutoffs = np.unique(np.minimum(_CURVE_CUTOFFS, encoded.documents.shape[0]))
        shares = (((cutoffs[:, None] - r.above) / r.tied.clip(1)).clip(0, 1) for r in self._ranks)
        recalls = np.mean([share.mean(axis=1) for share in shares], axis=0).round(5)
        points = list(zip(cutoffs.astype(float).tolist(), recalls.tolist(), strict=True))
        caption = "The mean share of a query's relevant documents among its first results."
        title = "Recall against the number of results"
        return {"curves": [Curve(title, "Results", "Recall", points, True, caption)]}

    @cached_property
    def _ranks(self) -> list[Ranks]:
        return []


def compute_chance_levels(
    relevance: Sequence[Mapping[int, float]], document_count: int
) -> dict[str, float]:
    """Return the expected scores of a random ranking, which are those of a complete tie."""
    ranks = [Ranks(np.full(len(r), 0), np.full(len(r), document_count)) for r in relevance]
    return {name: score.value for name, score in _score_ranks(ranks, relevance).items()}


def _score_ranks(
    ranks: Sequence[Ranks], relevance: Sequence[Mapping[int, float]]
) -> dict[str, Score]:
    rows = [_score_query(*query) for query in zip(ranks, relevance, strict=True)]
    return {name: Score.mean([row[name] for row in rows]) for name in _TITLES}


def _score_query(ranks: Ranks, relevance: Mapping[int, float]) -> dict[str, float]:
    grades = np.array(list(relevance.values()), dtype=float)
    ranking = ExpectedRanking.from_ranks(ranks, grades, _DEEP)
    ideal = np.sort(grades)[::-1][:_SHALLOW]
    return {
        "ndcg_at_10": ranking.gains[:_SHALLOW] @ _DISCOUNTS / (ideal @ _DISCOUNTS[: len(ideal)]),
        "recall_at_100": ranking.hits.sum() / len(grades),
        "mrr_at_10": (ranking.first_hits[:_SHALLOW] / np.arange(1, _SHALLOW + 1)).sum(),
        "map_at_100": ranking.precisions.sum() / len(grades),
    }

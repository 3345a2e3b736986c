"""Label-based retrieval scores of document vectors."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from statistics import fmean, harmonic_mean

from latentbench.interfaces.dataset import DataSummary
from latentbench.interfaces.metric import Encoded, EncodedMultiLabel, Score, ScoreInfo
from latentbench.interfaces.parameters import parameter
from latentbench.metrics.cutoffs import FRACTIONS, compute_cutoff, format_score_name
from latentbench.metrics.labels import group_rows_by_label, select_labelled_rows
from latentbench.metrics.similarity_search import RetrievalHits, count_hits

_SUMMARY_FRACTIONS = (0.0001, 0.01, 0.2)
_LEGEND = (
    "Each test text queries the training texts by cosine similarity, and a result is relevant if "
    "it has the query's label. P@f is the precision of the nearest fraction f, which is k texts. "
    "Retrieval F is that search's F-measure at break-even, not a classifier's F1, and macro F "
    "weights each label equally."
)
_MULTI_LABEL_LEGEND = (
    "Each labelled test text queries the training texts by cosine similarity, and a result counts "
    "by the share of the query's labels that it has. P@f is the precision of the nearest fraction "
    "f, which is k texts. Retrieval F is that search's F-measure at break-even, not a classifier's "
    "F1."
)


@dataclass(frozen=True)
class Retrieval:
    """Precision, recall and F-measure of cosine search, with test texts as the queries.

    A training text is relevant if it has the query's label. Ties contribute their expected value
    under a random order. `f_measure` is taken at the break-even point, where the cutoff equals the
    query's number of relevant texts. With several labels, a training text counts by the share of
    the query's labels that it has.
    """

    fractions: tuple[float, ...] = parameter(FRACTIONS, "Fractions of the corpus to retrieve.")

    version = 2

    def __post_init__(self) -> None:
        if not all(0 < fraction <= 1 for fraction in self.fractions):
            raise ValueError(f"fractions must be > 0 and <= 1, got {list(self.fractions)}")

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        # A query's chance level is its label's fraction of the training split.
        train, test = data.label_counts["train"], data.label_counts["test"]
        label_chances = [train.get(label, 0) / data.sizes["train"] for label in test]
        is_multi_label = data.task == "multi-label"
        chance = data.relevant_fraction if is_multi_label else fmean(label_chances, test.values())
        legend = _MULTI_LABEL_LEGEND if is_multi_label else _LEGEND
        info = partial(ScoreInfo, bounds=(0, 1), description=legend, table=None)
        purpose = "Finding similar texts"
        infos = {
            "f_measure": info(
                "retrieval F-measure",
                chance=chance,
                header=("Retrieval", "F"),
                purpose=purpose if is_multi_label else None,
                in_summary=True,
            ),
            "macro_f_measure": info(
                "retrieval macro F-measure",
                chance=fmean(label_chances),
                header=("Retrieval", "macro F"),
                purpose=purpose,
                in_summary=True,
            ),
        }
        if is_multi_label:
            del infos["macro_f_measure"]
        in_table = _select_distinct_cutoffs(self.fractions, data.sizes["train"])
        in_summary = _select_distinct_cutoffs(_SUMMARY_FRACTIONS, data.sizes["train"])
        for fraction in self.fractions:
            name = partial(format_score_name, fraction=fraction)
            infos[name("recall")] = info(name("recall"))
            infos[name("f_measure")] = info(name("F-measure"))
            infos[name("precision")] = info(
                name("precision"),
                chance=chance,
                table="Precision" if fraction in in_table else None,
                header=(name("P"), f"k={compute_cutoff(fraction, data.sizes['train'])}"),
                in_summary=fraction in in_summary,
            )
        return infos

    def score_vectors(self, encoded: Encoded) -> dict[str, Score]:
        cutoffs = [compute_cutoff(f, len(encoded.train.labels)) for f in self.fractions]
        hits = count_hits(encoded.train, encoded.test, cutoffs)
        scores, labels = self._score_cutoffs(hits, cutoffs), encoded.test.labels
        scores["macro_f_measure"] = Score.mean(hits.break_even_precisions, strata=labels)
        for label, rows in group_rows_by_label(encoded.test).items():
            scores[f"f_measure[{label}]"] = Score.mean(hits.break_even_precisions[rows])
        return scores

    def score_multi_label(self, encoded: EncodedMultiLabel) -> dict[str, Score]:
        cutoffs = [compute_cutoff(f, len(encoded.train.label_sets)) for f in self.fractions]
        hits = count_hits(encoded.train, select_labelled_rows(encoded.test), cutoffs)
        return self._score_cutoffs(hits, cutoffs)

    def _score_cutoffs(self, hits: RetrievalHits, cutoffs: list[int]) -> dict[str, Score]:
        scores, relevant = {}, hits.recall_denominators
        for fraction, k, counts in zip(self.fractions, cutoffs, hits.at_cutoffs.T, strict=True):
            precision = scores[format_score_name("precision", fraction)] = Score.mean(counts / k)
            recall = scores[format_score_name("recall", fraction)] = Score.mean(counts / relevant)
            f_measure = float(harmonic_mean([precision.value, recall.value]))
            scores[format_score_name("f_measure", fraction)] = Score(f_measure)
        return scores | {"f_measure": Score.mean(hits.break_even_precisions)}


def _select_distinct_cutoffs(fractions: Iterable[float], corpus_size: int) -> list[float]:
    """Return the smallest of the `fractions` for each distinct cutoff."""
    return list({compute_cutoff(f, corpus_size): f for f in sorted(fractions)[::-1]}.values())

"""Queries with graded relevance judgments over a collection of documents."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import Any, ClassVar

from latentbench.data.splits import SPLIT_NAMES, hash_text
from latentbench.interfaces.dataset import Corpus, DataSummary, Query, Row, TextPair
from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.metric import EncodedQueries, OutputKind
from latentbench.interfaces.model import Similarity, TrainingData, Vectors
from latentbench.interfaces.text import detokenize, tokenize
from latentbench.metrics.query_retrieval import QueryRetrieval, compute_chance_levels
from latentbench.storage.outputs import TrialOutputs
from latentbench.storage.schema import Examples, PlotData
from latentbench.tasks.base import EncoderInput, Task, parse_number, parse_text
from latentbench.tasks.examples import QUERY_COUNT, find_neighbors

_MIN_QUERIES_TO_SPLIT = 10
_PSEUDO_QUERY_COUNT = 500
_PSEUDO_QUERY_TOKEN_COUNT = 8


class QueryRetrievalTask(Task[Query]):
    name = "query-retrieval"
    unit = "queries"
    supervision = "uses_pairs"
    metric_methods: ClassVar[Mapping[OutputKind, str]] = {"vectors": "score_queries"}

    def matches_example(self, example: Sequence[Any]) -> bool:
        return len(example) == 2 and isinstance(example[1], Mapping)

    def parse_example(self, example: Sequence[Any]) -> Query:
        """Keep only the positive grades. JSON has the document indices as strings."""
        text, relevance = example
        if invalid := [key for key in relevance if not str(key).isdecimal()]:
            raise UsageError(f"Each key of relevance must be a document index, got {invalid[0]!r}.")
        grades = {int(key): parse_number(grade, "grade") for key, grade in relevance.items()}
        return Query(parse_text(text), {i: grades[i] for i in sorted(grades) if grades[i] > 0})

    def get_texts(self, example: Query) -> Sequence[str]:
        return (example.text,)

    def get_labels(self, example: Query) -> Sequence[str]:
        return ()

    def assign_strata(self, examples: Sequence[Query]) -> Iterable[str]:
        return ("" for _ in examples)

    def parse_corpus(self, corpus: Corpus) -> Corpus:
        """Also validate the documents, and remove the queries that have no relevant one."""
        corpus, documents = super().parse_corpus(corpus), [*map(parse_text, corpus.documents)]
        queries = [query for name in SPLIT_NAMES for query in getattr(corpus, name)]
        if (last := max((i for q in queries for i in q.relevance), default=0)) >= len(documents):
            raise UsageError(
                "Each key of relevance must be less than the number of documents, "
                f"{len(documents):,}, got {last:,}."
            )
        splits: Any = {s: [q for q in getattr(corpus, s) if q.relevance] for s in SPLIT_NAMES}
        notes = list(corpus.notes)
        if count := sum(not query.relevance for query in queries):
            notes.append(f"Queries removed because no document is relevant: {count:,}.")
        return replace(corpus, documents=documents, notes=notes, **splits)

    def split_corpus(self, corpus: Corpus) -> Corpus:
        """Keep all test queries. If no other query can validate, derive some from the documents."""
        corpus = _sort_documents(self.remove_test_examples(corpus))
        if corpus.test and not corpus.validation and len(corpus.train) < _MIN_QUERIES_TO_SPLIT:
            queries = list(islice(_iter_pseudo_queries(corpus), _PSEUDO_QUERY_COUNT))
            note = (
                f"Too few queries outside the test split are judged, so {len(queries):,} excerpts "
                "of documents serve as validation queries, each with its source as the relevant "
                "document. They favor models that match words."
            )
            corpus = replace(corpus, validation=queries, notes=(*corpus.notes, note))
        if corpus.test and not corpus.train:  # Models fit on the documents, so none is needed.
            return replace(super().split_corpus(replace(corpus, train=corpus.validation)), train=())
        return super().split_corpus(corpus)

    def summarize_corpus(self, corpus: Corpus) -> DataSummary:
        relevance, count = [query.relevance for query in corpus.test], len(corpus.documents)
        return replace(
            super().summarize_corpus(corpus),
            relevant_fraction=fmean(map(len, relevance)) / count,
            chance_levels=compute_chance_levels(relevance, count),
        )

    def get_primary_scores(self, data: DataSummary) -> Sequence[str]:
        return ("ndcg_at_10",)

    def get_training_data(self, corpus: Corpus, is_supervised: bool) -> TrainingData:
        pairs = (
            TextPair(query.text, corpus.documents[index], grade)
            for query in corpus.train
            for index, grade in query.relevance.items()
        )
        return TrainingData(
            texts=list(corpus.documents),
            unlabelled=list(corpus.unlabelled),
            validation_texts=[query.text for query in corpus.validation],
            language=corpus.language,
            pairs=list(pairs) if is_supervised else (),
            task=self.name,
        )

    def create_validator(self, corpus: Corpus) -> _Validator:
        return _Validator([query.relevance for query in corpus.validation])

    def get_encoder_inputs(self, corpus: Corpus) -> dict[str, EncoderInput]:
        return {
            "queries": EncoderInput([query.text for query in corpus.test], role="queries"),
            "documents": EncoderInput(corpus.documents, role="documents"),
        }

    def get_metric_inputs(self, outputs: TrialOutputs, corpus: Corpus) -> dict[OutputKind, object]:
        vectors = outputs.vectors["queries"], outputs.vectors["documents"]
        relevance = [query.relevance for query in corpus.test]
        return {"vectors": EncodedQueries(*vectors, relevance, outputs.training.similarity)}

    def build_report_data(self, outputs: TrialOutputs, corpus: Corpus) -> tuple[PlotData, Examples]:
        def get_result(query: int, index: int) -> Row:
            is_relevant = index in corpus.test[query].relevance
            return Row(corpus.documents[index], "relevant" if is_relevant else "not relevant")

        queries = [Row(query.text, "relevant") for query in corpus.test[:QUERY_COUNT]]
        vectors = outputs.vectors["queries"], outputs.vectors["documents"]
        neighbors = find_neighbors(queries, *vectors, get_result, outputs.training.similarity)
        return PlotData(), Examples(neighbors=neighbors)


@dataclass(frozen=True)
class _Validator:
    relevance: Sequence[Mapping[int, float]]

    def score_vectors(self, train: Vectors, validation: Vectors, similarity: Similarity) -> float:
        encoded = EncodedQueries(validation, train, self.relevance, similarity)
        return QueryRetrieval().score_queries(encoded)["ndcg_at_10"].value


def _sort_documents(corpus: Corpus) -> Corpus:
    """Sort the documents by hash, so that neither models nor the cache see their input order."""
    order = sorted(range(len(corpus.documents)), key=lambda i: hash_text(corpus.documents[i]))
    new_indices = {old: new for new, old in enumerate(order)}
    splits: Any = {
        name: [
            Query(text, dict(sorted((new_indices[i], grade) for i, grade in relevance.items())))
            for text, relevance in getattr(corpus, name)
        ]
        for name in SPLIT_NAMES
    }
    return replace(corpus, documents=[corpus.documents[index] for index in order], **splits)


def _iter_pseudo_queries(corpus: Corpus) -> Iterator[Query]:
    """Yield a fixed random span of each document, unless the span is a test query."""
    tested = {detokenize(tokenize(query.text, corpus.language)) for query in corpus.test}
    for index, document in enumerate(corpus.documents):
        tokens = tokenize(document, corpus.language)
        start_count = max(1, len(tokens) - _PSEUDO_QUERY_TOKEN_COUNT + 1)
        start = int.from_bytes(hash_text(document)) % start_count
        text = detokenize(tokens[start : start + _PSEUDO_QUERY_TOKEN_COUNT])
        if text and text not in tested:
            yield Query(text, {index: 1.0})

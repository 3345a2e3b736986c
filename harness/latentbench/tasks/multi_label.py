"""Texts with any number of labels each."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, ClassVar

from latentbench.data.label_checks import check_labels
from latentbench.data.splits import InsufficientDataError
from latentbench.interfaces.dataset import Corpus, DataSummary, MultiLabelRow, Row
from latentbench.interfaces.metric import EncodedMultiLabel, MultiLabelVectors, OutputKind
from latentbench.interfaces.model import TrainingData, Vectors
from latentbench.metrics.labels import select_labelled_rows
from latentbench.metrics.validation import compute_mean_precision
from latentbench.storage.outputs import TrialOutputs
from latentbench.storage.schema import Examples, PlotData
from latentbench.tasks.base import EncoderInput, Task, parse_text
from latentbench.tasks.examples import QUERY_COUNT, find_neighbors


class MultiLabelTask(Task[MultiLabelRow]):
    name = "multi-label"
    metric_methods: ClassVar[Mapping[OutputKind, str]] = {"vectors": "score_multi_label"}

    def matches_example(self, example: Sequence[Any]) -> bool:
        if len(example) != 2 or isinstance(example[1], str | bytes | Mapping):
            return False
        return isinstance(example[1], Collection)

    def parse_example(self, example: Sequence[Any]) -> MultiLabelRow:
        return MultiLabelRow(parse_text(example[0]), tuple(sorted({*map(str, example[1])})))

    def get_texts(self, example: MultiLabelRow) -> Sequence[str]:
        return (example.text,)

    def get_labels(self, example: MultiLabelRow) -> Sequence[str]:
        return example.labels

    def assign_strata(self, examples: Sequence[MultiLabelRow]) -> list[str]:
        """Return each example's rarest label, or the empty string if it has none."""
        counts = self.count_labels(examples)
        return [min(row.labels, key=counts.__getitem__, default="") for row in examples]

    def split_corpus(self, corpus: Corpus) -> Corpus:
        corpus = check_labels(super().split_corpus(corpus), self.get_labels)
        for split in ("validation", "test"):
            if not self.count_labels(rows := getattr(corpus, split)):
                raise InsufficientDataError(
                    f"Insufficient data: the {split} split must have a text with a label, got "
                    f"{len(rows)} texts without one."
                )
        return corpus

    def summarize_corpus(self, corpus: Corpus) -> DataSummary:
        summary = super().summarize_corpus(corpus)
        counts, labelled = summary.label_counts["train"], (r for r in corpus.test if r.labels)
        relevant_count = fmean(fmean(counts.get(x, 0) for x in row.labels) for row in labelled)
        return replace(summary, relevant_fraction=relevant_count / len(corpus.train))

    def get_primary_scores(self, data: DataSummary) -> Sequence[str]:
        return ("probe_micro_f1", "f_measure")

    def get_training_data(self, corpus: Corpus, is_supervised: bool) -> TrainingData:
        return TrainingData(
            texts=[row.text for row in corpus.train],
            labels=self.assign_strata(corpus.train) if is_supervised else None,
            unlabelled=list(corpus.unlabelled),
            validation_texts=[row.text for row in corpus.validation],
            language=corpus.language,
            label_sets=[row.labels for row in corpus.train] if is_supervised else None,
            task=self.name,
        )

    def create_validator(self, corpus: Corpus) -> _Validator:
        return _Validator(corpus)

    def get_encoder_inputs(self, corpus: Corpus) -> dict[str, EncoderInput]:
        splits = {"train": corpus.train, "test": corpus.test}
        return {
            name: EncoderInput([r.text for r in rows], [json.dumps(r.labels) for r in rows])
            for name, rows in splits.items()
        }

    def get_metric_inputs(self, outputs: TrialOutputs, corpus: Corpus) -> dict[OutputKind, object]:
        return {"vectors": EncodedMultiLabel(*_join_splits(outputs, corpus))}

    def build_report_data(self, outputs: TrialOutputs, corpus: Corpus) -> tuple[PlotData, Examples]:
        from latentbench.tasks.plot_data import compute_retrieval_curve, compute_tsne

        train, test = _join_splits(outputs, corpus)
        test, labelled = select_labelled_rows(test), [row for row in corpus.test if row.labels]
        queries = [_format_row(row) for row in labelled[:QUERY_COUNT]]
        neighbors = find_neighbors(
            queries, test.vectors, train.vectors, lambda _, i: _format_row(corpus.train[i])
        )
        plot_data = PlotData(compute_retrieval_curve(train, test), compute_tsne(test))
        return plot_data, Examples(neighbors=neighbors)


@dataclass(frozen=True)
class _Validator:
    corpus: Corpus

    def score_vectors(self, train: Vectors, validation: Vectors, *_: object) -> float:
        queries = select_labelled_rows(_join_labels(validation, self.corpus.validation))
        return compute_mean_precision(_join_labels(train, self.corpus.train), queries)


def _join_splits(outputs: TrialOutputs, corpus: Corpus) -> list[MultiLabelVectors]:
    return [_join_labels(outputs.vectors[s], getattr(corpus, s)) for s in ("train", "test")]


def _join_labels(vectors: Vectors, rows: Sequence[MultiLabelRow]) -> MultiLabelVectors:
    return MultiLabelVectors(vectors, [row.labels for row in rows])


def _format_row(row: MultiLabelRow) -> Row:
    return Row(row.text, ", ".join(row.labels) or "no label")

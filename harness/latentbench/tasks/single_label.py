"""Texts with one label each. Encoders and generators both apply."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from latentbench.data.label_checks import check_labels
from latentbench.interfaces.dataset import Corpus, DataSummary, Row
from latentbench.interfaces.errors import UsageError
from latentbench.interfaces.metric import Encoded, LabelledVectors, OutputKind, Sampled
from latentbench.interfaces.model import TrainingData
from latentbench.metrics.judge_validation import validate_judge
from latentbench.metrics.validation import ValidationScorer
from latentbench.storage.outputs import TrialOutputs
from latentbench.storage.schema import Examples, PlotData
from latentbench.tasks.base import EncoderInput, Task


class SingleLabelTask(Task[Row]):
    name = "single-label"
    metric_methods: ClassVar[Mapping[OutputKind, str]] = {
        "vectors": "score_vectors",
        "samples": "score_samples",
    }

    def matches_example(self, example: Sequence[Any]) -> bool:
        if len(example) != 2:
            return False
        return isinstance(example[1], str | bytes) or not isinstance(example[1], Collection)

    def parse_example(self, example: Sequence[Any]) -> Row:
        text, label = example
        if not isinstance(text, str):
            raise UsageError(f"Each text must be a string, got {text!r} with label {label!r}.")
        return Row(text, str(label))

    def get_texts(self, example: Row) -> Sequence[str]:
        return (example.text,)

    def get_labels(self, example: Row) -> Sequence[str]:
        return (example.label,)

    def assign_strata(self, examples: Sequence[Row]) -> Iterable[str]:
        return (row.label for row in examples)

    def split_corpus(self, corpus: Corpus) -> Corpus:
        return check_labels(super().split_corpus(corpus), self.get_labels)

    def get_primary_scores(self, data: DataSummary) -> Sequence[str]:
        return ("probe_macro_f1", "macro_f_measure", "conformance")

    def get_training_data(self, corpus: Corpus, is_supervised: bool) -> TrainingData:
        return TrainingData(
            texts=[row.text for row in corpus.train],
            labels=[row.label for row in corpus.train] if is_supervised else None,
            unlabelled=list(corpus.unlabelled),
            validation_texts=[row.text for row in corpus.validation],
            language=corpus.language,
        )

    def create_validator(self, corpus: Corpus) -> ValidationScorer:
        return ValidationScorer(corpus.train, corpus.validation, corpus.language)

    def get_encoder_inputs(self, corpus: Corpus) -> dict[str, EncoderInput]:
        return {
            name: EncoderInput([row.text for row in rows], [row.label for row in rows])
            for name, rows in (("train", corpus.train), ("test", corpus.test))
        }

    def get_metric_inputs(self, outputs: TrialOutputs, corpus: Corpus) -> dict[OutputKind, object]:
        encoded = self._join_labels(outputs, corpus)
        samples = outputs.samples and validate_judge(corpus).select_samples(outputs.samples)
        sampled = Sampled(samples, corpus) if samples else None
        inputs: dict[OutputKind, object] = {"vectors": encoded, "samples": sampled}
        return {kind: value for kind, value in inputs.items() if value}

    def build_report_data(self, outputs: TrialOutputs, corpus: Corpus) -> tuple[PlotData, Examples]:
        from latentbench.tasks.examples import select_examples
        from latentbench.tasks.plot_data import compute_plot_data

        encoded = self._join_labels(outputs, corpus)
        plot_data = compute_plot_data(encoded, outputs.temperature_sweep, corpus)
        return plot_data, select_examples(encoded, outputs.samples, corpus)

    def _join_labels(self, outputs: TrialOutputs, corpus: Corpus) -> Encoded | None:
        inputs = self.get_encoder_inputs(corpus)
        splits = {n: LabelledVectors(v, inputs[n].labels) for n, v in outputs.vectors.items()}
        uses_labels = outputs.training.label_usage == "trained"
        return Encoded(splits["train"], splits["test"], uses_labels) if splits else None

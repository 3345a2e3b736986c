"""The transformer judge. It imports torch and transformers lazily, only in order to score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from latentbench import (
    DataSummary,
    Sampled,
    Score,
    ScoreInfo,
    UsageError,
    parameter,
    summarize_conformance,
)
from latentbench_models.shared.pretrained.scoring import LOCK, get_metric_revision, load_network

_AUTO_CLASS = "AutoModelForSequenceClassification"
_BATCH_SIZE = 64
_MAX_TOKENS = 512


@dataclass(frozen=True)
class TransformerJudge:
    """Fraction of samples to which a pretrained classifier assigns the requested label.

    The default model classifies English sentiment, and was trained on the Stanford Sentiment
    Treebank.
    """

    model: str = parameter(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "A directory, or a Hub name[@revision].",
    )
    labels: tuple[str, ...] = parameter(
        (), "Maps dataset labels to the classifier's labels: [pos=positive,neg=negative]."
    )

    by_default = False
    version = 2

    def __post_init__(self) -> None:
        for pair in self.labels:
            if "=" not in pair:
                raise ValueError(f"each item of labels must be DATASET=JUDGE, got {pair!r}.")

    def revision(self) -> str:
        return get_metric_revision(self.model, "transformer-judge")

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        info = ScoreInfo(
            "conformance (transformer judge)",
            bounds=(0, 1),
            chance=1 / len(data.label_counts["train"]),
            table="Generation",
            header=("Conforms", "transformer"),
            in_conclusions=True,
        )
        return {"transformer_conformance": info}

    def calibrate_scores(
        self, infos: dict[str, ScoreInfo], sampled: Sampled
    ) -> dict[str, ScoreInfo]:
        return {n: replace(info, chance=1 / len(sampled.samples)) for n, info in infos.items()}

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        note = f"Judged by {self.model}, revision {self.revision()[:12]}."
        _, network = load_network(_AUTO_CLASS, self.model)
        judge_labels = list(network.config.id2label.values())
        expected = {label: self._map_label(label, judge_labels) for label in sampled.samples}
        matches = {
            label: [
                predicted == expected[label] for predicted in _predict_labels(self.model, texts)
            ]
            for label, texts in sampled.samples.items()
        }
        return summarize_conformance(
            matches, name="transformer_conformance", note=note, samples=sampled.samples
        )

    def _map_label(self, label: str, judge_labels: Sequence[str]) -> str:
        """Return the classifier's label for a dataset label, ignoring case."""
        pairs = (pair.rpartition("=") for pair in self.labels)
        mapping = {source.strip().casefold(): target.strip() for source, _, target in pairs}
        mapped = mapping.get(label.casefold(), label)
        for judge_label in judge_labels:
            if judge_label.casefold() == mapped.casefold():
                return judge_label
        raise UsageError(
            f"Model {self.model} has no label '{mapped}'. Its labels: {', '.join(judge_labels)}. "
            f"Set `model`, or map it: transformer-judge[labels=[{label}={judge_labels[0]}]]."
        )


def _predict_labels(model: str, texts: Sequence[str]) -> list[str]:
    """Classify `texts` in float32 on the CPU, so that scores do not depend on the device."""
    import torch

    torch.set_num_threads(1)
    tokenizer, network = load_network(_AUTO_CLASS, model)
    max_length = min(_MAX_TOKENS, tokenizer.model_max_length)
    sorted_texts = sorted(set(texts), key=lambda text: (len(text), text))
    label_ids: dict[str, int] = {}
    for start in range(0, len(sorted_texts), _BATCH_SIZE):
        batch = sorted_texts[start : start + _BATCH_SIZE]
        with LOCK:
            inputs = tokenizer(
                batch, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
            )
        with torch.inference_mode():
            label_ids |= zip(batch, network(**inputs).logits.argmax(1).tolist(), strict=True)
    return [network.config.id2label[label_ids[text]] for text in texts]

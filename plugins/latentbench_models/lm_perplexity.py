"""Perplexity under a pretrained language model. torch and transformers are imported lazily."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from latentbench import DataSummary, Sampled, Score, ScoreInfo, parameter
from latentbench_models.shared.pretrained.scoring import LOCK, get_metric_revision, load_network

_MAX_TOKENS = 64
_BATCH_TOKEN_COUNT = 512
_SPACE_BEFORE = re.compile(r" (?=[.,;:!?%)\]}]|n't\b|'(?:s|re|ve|ll|d|m)\b)")
_SPACE_AFTER = re.compile(r"(?<=[(\[{$]) ")
_QUOTATION = re.compile(r'" ?([^"]*?) ?"')


@dataclass(frozen=True)
class LmPerplexity:
    """Perplexity per token of the samples under a pretrained causal language model.

    Samples and real texts are converted to the same casing and spacing first.
    """

    model: str = parameter("HuggingFaceTB/SmolLM2-135M", "A directory, or a Hub name[@revision].")
    max_texts: int = parameter(400, "Maximum number of samples, and of real texts, to score.", ge=1)

    by_default = False
    version = 1

    def revision(self) -> str:
        return get_metric_revision(self.model, "lm-perplexity")

    def describe_scores(self, data: DataSummary) -> dict[str, ScoreInfo]:
        return {
            "lm_perplexity": ScoreInfo(
                "LM perplexity",
                (1, None),
                table="Generation",
                header=("Perplexity", "LM"),
                in_conclusions=True,
            ),
            "real_lm_perplexity": ScoreInfo("LM perplexity of real text", (1, None), table=None),
        }

    def score_samples(self, sampled: Sampled) -> dict[str, Score]:
        samples = [text for texts in sampled.samples.values() for text in texts]
        real_texts = [row.text for row in sampled.corpus.test if row.label in sampled.samples]
        note, scores = f"LM perplexity is under {self.model}, revision {self.revision()[:12]}.", {}
        if real_texts:
            real = self._compute_perplexity(real_texts)
            note += f" Real test texts have {real:,.1f}."
            scores["real_lm_perplexity"] = Score(real, higher_is_better=False)
        value = self._compute_perplexity(samples)
        return {"lm_perplexity": Score(value, higher_is_better=False, note=note)} | scores

    def _compute_perplexity(self, texts: Sequence[str]) -> float:
        """Score a fixed subset in float32 on the CPU, so that the device has no effect."""
        import torch

        torch.set_num_threads(1)
        tokenizer, network = load_network("AutoModelForCausalLM", self.model)
        subset = Random(0).sample(texts, min(len(texts), self.max_texts))
        with LOCK:
            encoded = tokenizer([*map(normalize_spelling, subset)], add_special_tokens=False)
        start_id = tokenizer.bos_token_id
        start_id = tokenizer.eos_token_id if start_id is None else start_id
        # A blank text is scored as an immediate end token, so it cannot lower the perplexity.
        sequences = [
            [start_id, *(ids[:_MAX_TOKENS] or [tokenizer.eos_token_id])]
            for ids in sorted(encoded["input_ids"], key=len)
        ]
        token_count, loss = sum(len(ids) - 1 for ids in sequences), 0.0
        while sequences:
            batch_size = max(1, _BATCH_TOKEN_COUNT // len(sequences[-1]))
            batch, sequences = sequences[-batch_size:], sequences[:-batch_size]
            # Padding follows the text, so causal attention needs no mask.
            ids = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, batch)], True, -1)
            with torch.inference_mode():
                logits = network(ids[:, :-1].clamp(min=0), use_cache=False).logits
                loss += torch.nn.functional.cross_entropy(
                    logits.flatten(0, 1), ids[:, 1:].flatten(), ignore_index=-1, reduction="sum"
                ).item()
        return math.exp(loss / token_count)


def normalize_spelling(text: str) -> str:
    """Lowercase `text` and undo tokenization, so that `Don't!` and `do n't !` are equal."""
    text = " ".join(text.lower().replace("’", "'").split())
    return _QUOTATION.sub(r'"\1"', _SPACE_AFTER.sub("", _SPACE_BEFORE.sub("", text)))

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import LambdaLR
from transformers import AutoModelForCausalLM

from latentbench import Context, Request, TrainingData, UsageError, parameter, sentences
from latentbench_models.shared.pretrained.hub import fetch_model, get_revision
from latentbench_models.shared.pretrained.loading import load_transformer
from latentbench_models.shared.sentences.base import check_loss_finite
from latentbench_models.shared.sentences.data import add_long_text_note
from latentbench_models.shared.sentences.lstm import BLOCK_SIZE
from latentbench_models.shared.sentences.sampling import fork_rng, sample_categorical
from latentbench_models.shared.serialization import load_state, save_state
from latentbench_models.shared.torch_framework import autocast, get_weights, set_weights
from latentbench_models.shared.training import apply_gradients, is_checkpoint

_IGNORE_INDEX = -100
_WARM_UP_FRACTION = 0.1
_GENERATION_BATCH_SIZE = 250
_CURVE_POINT_COUNT = 20


class TrainingExample(NamedTuple):
    label: int
    prompt: list[int]
    text: list[int]


@dataclass
class Gpt2:
    """A pretrained causal language model, fine-tuned to generate text of a given label.

    It is trained to continue the prompt `LABEL:` with a text of that label, and a learned label
    embedding is added to every token embedding. Samples are not filtered.
    """

    model: str = parameter("distilbert/distilgpt2", "A directory, or a Hub name[@revision].")
    max_length: int = parameter(32, "Maximum number of the model's tokens in a sample.", ge=1)
    top_k: int = parameter(50, "Sample from the k most probable tokens; 0 means all.", ge=0)
    epochs: int = parameter(3, "Maximum number of passes over the training texts.", ge=1)
    steps: int = parameter(200, "Maximum number of updates.", ge=1)
    batch_tokens: int = parameter(512, "Tokens per update.", ge=1)
    learning_rate: float = parameter(0.0002, "Peak Adam learning rate for the network.", gt=0)
    label_rate: float = parameter(0.01, "Peak Adam learning rate for the label embeddings.", ge=0)

    uses_labels = True
    pretrained = True
    mixed_precision = True
    brief: ClassVar = {"steps": 2, "batch_tokens": 128, "max_length": 8}

    def revision(self) -> str:
        return get_revision(self.model)

    def prepare_resources(self, language: str) -> None:
        fetch_model(self.model)

    def fit(self, data: TrainingData, context: Context) -> None:
        assert data.labels is not None
        self._load_network(fetch_model(self.model), sorted(set(data.labels)), context)
        self._fit_examples(self._build_examples(data), self.batch_tokens)

    def generate(self, request: Request) -> Sequence[str]:
        label = self._label_names.index(request.label)
        prompt = torch.tensor(self._encode_prompt(request.label), device=self._context.device)
        with fork_rng(request.seed, self._context.device):
            batches = prompt.expand(request.count, -1).split(_GENERATION_BATCH_SIZE)
            samples = [self._sample_sequences(b, label, request.temperature) for b in batches]
        return [self._decode_text(token_ids) for token_ids in torch.cat(samples).tolist()]

    def save(self, folder: Path) -> None:
        self._network.save_pretrained(folder)
        self._tokenizer.save_pretrained(folder)
        save_state(folder, get_weights(self._label_encoder), labels=self._label_names)

    def load(self, folder: Path, context: Context) -> None:
        weights, metadata = load_state(folder)
        self._load_network(folder, metadata["labels"], context)
        _cast_parameters(self._network, context.precision)
        set_weights(self._label_encoder, weights)

    def _fit_examples(self, examples: list[TrainingExample], batch_tokens: int) -> None:
        """Fine-tune all but the token embeddings: a small corpus covers few of their rows."""
        batches, context = self._group_by_length(examples, batch_tokens), self._context
        order = torch.cat([torch.randperm(len(batches)) for _ in range(self.epochs)])[: self.steps]
        embeddings = self._network.train().get_input_embeddings().requires_grad_(False)
        _cast_parameters(embeddings, context.precision)
        weights = [weight for weight in self._network.parameters() if weight.requires_grad]
        optimizer = torch.optim.Adam(weights, self.learning_rate, fused=True)
        optimizer.add_param_group({"params": self._label_encoder.weight, "lr": self.label_rate})
        scheduler = LambdaLR(optimizer, lambda step: _compute_lr_factor(step, len(order)))
        losses = []
        for step, batch_index in enumerate(order.tolist(), start=1):
            loss = self._compute_loss(batches[batch_index])
            losses.append(loss.item())
            check_loss_finite(losses[-1], self.learning_rate)
            apply_gradients(optimizer, loss, max_norm=1.0)
            scheduler.step()
            metrics = {}
            if is_checkpoint(step, len(order), _CURVE_POINT_COUNT):
                metrics, losses = {"loss": fmean(losses)}, []
            context.progress(step / len(order), **metrics)
        optimizer.zero_grad()
        _cast_parameters(self._network.eval(), context.precision)

    def _load_network(self, path: Path, labels: list[str], context: Context) -> None:
        self._tokenizer, network = load_transformer(AutoModelForCausalLM, path, self.model)
        self._network, self._context = network.to(context.device), context
        zeros = torch.zeros(len(labels), network.get_input_embeddings().embedding_dim)
        self._label_encoder = nn.Embedding.from_pretrained(zeros, freeze=False).to(context.device)
        self._label_names, self._eos_id = labels, self._tokenizer.eos_token_id
        if self._eos_id is None:
            raise UsageError(f"model must be a causal LM with an end token, got '{self.model}'.")

    def _run_network(self, token_ids: Tensor, labels: Tensor, **options: Any) -> Any:
        inputs = self._network.get_input_embeddings()(token_ids)
        label_embeddings = self._label_encoder(labels.to(inputs.device))[:, None].to(inputs.dtype)
        return self._network(inputs_embeds=inputs + label_embeddings, **options)

    def _encode_text(self, text: str) -> list[int]:
        """Return the token IDs of `text`. Special-token strings in it are encoded as plain text."""
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self._tokenizer.encode(text, **options))

    def _decode_text(self, token_ids: list[int]) -> str:
        """Return the text of `token_ids`, without an incomplete multi-byte character at its end."""
        text = self._tokenizer.decode(token_ids, skip_special_tokens=True)
        return " ".join(text.rstrip("\N{REPLACEMENT CHARACTER}").split())

    def _encode_prompt(self, label: str) -> list[int]:
        bos_id = self._tokenizer.bos_token_id
        return [self._eos_id if bos_id is None else bos_id, *self._encode_text(f"{label}:")]

    def _build_examples(self, data: TrainingData) -> list[TrainingExample]:
        """Encode training texts until they fill the budget of `steps * batch_tokens` tokens."""
        assert data.labels is not None
        examples, token_budget, long_text_count = [], self.steps * self.batch_tokens, 0
        for used_count, (text, label) in enumerate(zip(data.texts, data.labels, strict=True)):
            if token_budget <= 0:
                self._context.note(
                    f"{self.steps} updates covered {used_count:,} of the {len(data.texts):,} "
                    "training texts. Increase `steps` to train on more."
                )
                break
            prompt, token_ids = self._encode_prompt(label), self._encode_text(f" {text}")
            sequences = [[*token_ids, self._eos_id]]
            if len(token_ids) > self.max_length:
                long_text_count += 1
                sequences = self._encode_short_sentences(text) or [token_ids[: self.max_length]]
            for sequence in sequences:
                examples.append(TrainingExample(self._label_names.index(label), prompt, sequence))
                token_budget -= len(prompt) + len(sequence)
        add_long_text_note(self._context, self.max_length, long_text_count)
        return examples

    def _encode_short_sentences(self, text: str) -> list[list[int]]:
        encoded = (self._encode_text(f" {sentence}") for sentence in sentences(text))
        return [[*ids, self._eos_id] for ids in encoded if len(ids) <= self.max_length]

    def _group_by_length(
        self, examples: list[TrainingExample], batch_tokens: int
    ) -> list[list[TrainingExample]]:
        """Return batches of about `batch_tokens` tokens, sorted by length to reduce padding."""
        batches: list[list[TrainingExample]] = [[]]
        for example in sorted(examples, key=lambda example: len(example.text)):
            if len(batches[-1]) * (len(example.prompt) + len(example.text)) >= batch_tokens:
                batches.append([])
            batches[-1].append(example)
        return batches

    def _compute_loss(self, batch: list[TrainingExample]) -> Tensor:
        """Return the cross-entropy per text token. Right padding needs no attention mask.

        The loss is computed one sequence at a time, so that the softmax fits in the CPU cache.
        """
        inputs = [torch.tensor(prompt + text[:-1]) for _, prompt, text in batch]
        outputs = [torch.tensor([_IGNORE_INDEX] * (len(e.prompt) - 1) + e.text) for e in batch]
        labels, device = torch.tensor([example.label for example in batch]), self._context.device
        token_ids = pad_sequence(inputs, batch_first=True, padding_value=self._eos_id).to(device)
        targets = pad_sequence(outputs, batch_first=True, padding_value=_IGNORE_INDEX).to(device)
        with autocast(self._context):
            logits = self._run_network(token_ids, labels, use_cache=False).logits
            pairs = zip(logits.unbind(), targets, strict=True)
            losses = [functional.cross_entropy(*pair, reduction="sum") for pair in pairs]
        return torch.stack(losses).sum() / (targets != _IGNORE_INDEX).sum()

    def _sample_sequences(self, prompts: Tensor, label: int, temperature: float) -> Tensor:
        """Continue `prompts`, and drop finished sequences from the batch to save computation."""
        token_ids = prompts.new_full([len(prompts), self.max_length], self._eos_id)
        indices, inputs, cache = torch.arange(len(prompts), device=prompts.device), prompts, None
        for position in range(self.max_length):
            output = self._run_network(inputs, torch.tensor([label]), cache=cache, use_cache=True)
            tokens = self._sample_tokens(output.logits[:, -1].float() / temperature)
            token_ids[indices, position] = tokens
            if not len(active := (tokens != self._eos_id).nonzero()[:, 0]):
                break
            indices, inputs, cache = indices[active], tokens[active, None], output.cache
            cache.reorder_cache(active)
        return token_ids

    def _sample_tokens(self, logits: Tensor) -> Tensor:
        if not 0 < self.top_k < logits.shape[1]:
            padding = 0, -logits.shape[1] % BLOCK_SIZE
            return sample_categorical(functional.pad(logits.softmax(dim=1), padding))
        top_logits, top_ids = logits.topk(self.top_k)
        return top_ids.gather(1, top_logits.softmax(dim=1).multinomial(1))[:, 0]


def _cast_parameters(module: nn.Module, precision: str) -> None:
    """Cast the parameters only. `Module.to` also rounds buffers, such as rotary frequencies."""
    for weight in module.parameters():
        weight.data = weight.data.to(getattr(torch, precision))


def _compute_lr_factor(step: int, step_count: int) -> float:
    """Return the learning-rate multiplier: a linear warm-up, then a linear decay to 0."""
    return min((step + 1) / (_WARM_UP_FRACTION * step_count), 1 - step / step_count)

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from latentbench import Context, Request, parameter
from latentbench_models.gpt2 import Gpt2, TrainingExample
from latentbench_models.shared.sentences.sampling import fork_rng
from latentbench_models.shared.serialization import load_state, save_state

_GENERATION_BATCH_SIZE = 250
_FEATURE_BATCH_SIZE = 64
_RIDGE_PENALTIES = np.logspace(0, 6, 13)
_GUIDE_DIRECTORY = "guide"
# Subtracted from a candidate's score, whose terms have unit variance.
_DUPLICATE_PENALTY, _TRUNCATION_PENALTY, _COPY_PENALTY = 3.0, 3.0, 1000.0


class Candidates(NamedTuple):
    """Token IDs, padded with the end token, and the mean log-probability of each sequence."""

    token_ids: Tensor
    log_probabilities: Tensor


class Guide(NamedTuple):
    """The classifier, the additive mask of the vocabulary, and the training texts' checksums."""

    weight: Tensor
    bias: Tensor
    logit_mask: Tensor
    text_hashes: Tensor


@dataclass
class GuidedGpt2(Gpt2):
    """`gpt2`, steered to the label by guidance and by its own classifier.

    Each probable token is weighted by the label's posterior, from Bayes' rule over the network's
    own likelihoods under that label and another. A linear classifier on the network's hidden states
    then selects among the finished candidates.
    """

    top_k: int = parameter(200, "Sample from the k most probable tokens; 0 means all.", ge=0)
    min_p: float = parameter(
        0.07, "Minimum probability of a token, relative to the most probable.", ge=0, le=1
    )
    guidance: float = parameter(6.0, "Exponent of the label's posterior probability.", ge=0)
    repetition_penalty: float = parameter(2.0, "Subtracted from a repeated token's logit.", ge=0)
    candidates: int = parameter(3, "Candidates generated per returned sample.", ge=1)
    fluency_weight: float = parameter(
        0.5, "Weight of a candidate's log-probability; the classifier has 1.", ge=0
    )
    min_steps: int = parameter(20, "Batches shrink to give about this many updates.", ge=1)

    brief: ClassVar = Gpt2.brief | {"candidates": 2, "min_steps": 1}

    def generate(self, request: Request) -> Sequence[str]:
        label = self._label_names.index(request.label)
        with fork_rng(request.seed, self._context.device):
            other_labels = self._sample_other_labels(label, request.count * self.candidates)
            batches = [
                self._sample_candidates(label, batch, request.temperature)
                for batch in other_labels.split(_GENERATION_BATCH_SIZE)
            ]
        candidates = Candidates(*(torch.cat(field).cpu() for field in zip(*batches, strict=True)))
        texts = [self._decode_text(token_ids) for token_ids in candidates.token_ids.tolist()]
        scores = self._score_candidates(candidates, texts, label)
        return [texts[index] for index in scores.topk(request.count).indices.sort().values]

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / _GUIDE_DIRECTORY).mkdir()
        arrays = {name: tensor.numpy() for name, tensor in self._guide._asdict().items()}
        save_state(folder / _GUIDE_DIRECTORY, arrays)

    def load(self, folder: Path, context: Context) -> None:
        super().load(folder, context)
        arrays, _ = load_state(folder / _GUIDE_DIRECTORY)
        self._guide = Guide(**{name: torch.tensor(array) for name, array in arrays.items()})

    def _fit_examples(self, examples: list[TrainingExample], batch_tokens: int) -> None:
        token_count = self.epochs * sum(len(e.prompt) + len(e.text) for e in examples)
        super()._fit_examples(examples, min(batch_tokens, math.ceil(token_count / self.min_steps)))
        texts = [self._decode_text(example.text) for example in examples]
        weight, bias = _fit_classifier(
            self._extract_features([example.text for example in examples]),
            functional.one_hot(torch.tensor([e.label for e in examples]), len(self._label_names)),
        )
        text_hashes = torch.tensor([*map(_hash_text, texts)]).unique()
        self._guide = Guide(weight, bias, self._build_logit_mask(texts), text_hashes)

    def _build_logit_mask(self, texts: list[str]) -> Tensor:
        """Return -inf for tokens with punctuation, whitespace or a case that `texts` never use."""
        characters = {" ", *"".join(texts)}
        if not all(map(str.isascii, characters)):
            characters.add("\N{REPLACEMENT CHARACTER}")  # A token can be a part of a character.
        cases = {(c.islower(), c.isupper()) for c in characters} | {(False, False)}

        def is_allowed(c: str) -> bool:
            return c in characters or (c.isalnum() and (c.islower(), c.isupper()) in cases)

        mask = torch.full([len(self._network.get_output_embeddings().weight)], -math.inf)
        token_ids = [[token_id] for token_id in range(min(len(mask), len(self._tokenizer)))]
        tokens = self._tokenizer.decode(token_ids)
        mask[[index for index, token in enumerate(tokens) if all(map(is_allowed, token))]] = 0
        mask[self._tokenizer.all_special_ids] = -math.inf
        mask[self._eos_id] = 0
        return mask

    @torch.no_grad()
    def _extract_features(self, sequences: list[list[int]]) -> Tensor:
        """Return the mean hidden states of the middle and the last layer, without any label."""
        order = sorted(range(len(sequences)), key=lambda index: len(sequences[index]))
        start_id, device, features = self._encode_prompt("")[0], self._context.device, []
        for indices in batched(order, _FEATURE_BATCH_SIZE, strict=False):
            inputs = [torch.tensor([start_id, *sequences[index]]) for index in indices]
            token_ids = pad_sequence(inputs, batch_first=True, padding_value=-1).to(device)
            layers = self._network.base_model(
                token_ids.clamp(min=0), output_hidden_states=True, use_cache=False
            ).hidden_states
            states = torch.cat([layers[len(layers) // 2], layers[-1]], dim=2)[:, 1:].float()
            mask = token_ids[:, 1:, None] >= 0
            features.append((states * mask).sum(dim=1) / mask.sum(dim=1))
        return torch.cat(features).cpu()[torch.tensor(order).argsort()]

    def _sample_other_labels(self, label: int, count: int) -> Tensor:
        """Return `count` random labels other than `label`, unless it is the only one."""
        label_count = len(self._label_names)
        return (label + torch.randint(1, max(2, label_count), [count])) % label_count

    def _sample_candidates(
        self, label: int, other_labels: Tensor, temperature: float
    ) -> Candidates:
        """Sample a sequence for each of `other_labels`, and drop finished ones from the batch.

        The first half of the network's batch has `label`, and the second has `other_labels`.
        """
        device, count = self._context.device, len(other_labels)
        labels = torch.cat([torch.full_like(other_labels, label), other_labels])
        prompts = [torch.tensor(self._encode_prompt(name)) for name in self._label_names]
        prompts = [prompts[index] for index in labels]
        inputs = pad_sequence(prompts, True, -1, padding_side="left").to(device)
        labels, mask, inputs = labels.to(device), (inputs >= 0).long(), inputs.clamp(min=0)
        token_ids = inputs.new_full([count, self.max_length], self._eos_id)
        indices, cache = torch.arange(count, device=device), None
        totals, log_odds, lengths = torch.zeros(3, count, device=device)
        logit_mask = self._guide.logit_mask.to(device)
        for position in range(self.max_length):
            position_ids = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -inputs.shape[1] :]
            options = {"attention_mask": mask, "position_ids": position_ids, "logits_to_keep": 1}
            output = self._run_network(inputs, labels, cache=cache, use_cache=True, **options)
            own, other = output.logits[:, -1].log_softmax(dim=1, dtype=torch.float32).chunk(2)
            top, top_ids = own.add_(logit_mask).topk(min(self.top_k or math.inf, len(logit_mask)))
            next_log_odds = log_odds[indices, None] + top - other.gather(1, top_ids)
            is_repeated = (top_ids[:, :, None] == token_ids[indices, None, :position]).any(dim=2)
            logits = self._compute_guided_logits(top, next_log_odds, is_repeated)
            choices = (logits / temperature).softmax(dim=1).multinomial(1)
            token_ids[indices, position] = tokens = top_ids.gather(1, choices)[:, 0]
            log_odds[indices] = next_log_odds.gather(1, choices)[:, 0]
            totals[indices] += top.gather(1, choices)[:, 0]
            lengths[indices] += 1
            if not len(active := (tokens != self._eos_id).nonzero()[:, 0]):
                break
            rows, cache = torch.cat([active, active + len(indices)]), output.cache
            cache.reorder_cache(rows)
            indices, labels, inputs = (
                indices[active],
                labels[rows],
                tokens[active].repeat(2)[:, None],
            )
            mask = functional.pad(mask[rows], (0, 1), value=1)
        return Candidates(token_ids, totals / lengths)

    def _compute_guided_logits(
        self, log_probabilities: Tensor, log_odds: Tensor, is_repeated: Tensor
    ) -> Tensor:
        """Weight the tokens, sorted by probability, by the label's posterior after each.

        The posterior saturates, so guidance ends once a prefix identifies the label.
        """
        logits = log_probabilities + self.guidance * functional.logsigmoid(log_odds)
        logits -= self.repetition_penalty * is_repeated
        is_allowed = (log_probabilities - log_probabilities[:, :1]).exp() >= self.min_p
        return logits.where(is_allowed & log_probabilities.isfinite(), -math.inf)

    def _score_candidates(self, candidates: Candidates, texts: list[str], label: int) -> Tensor:
        """Return the classifier's margin and the weighted log-probability, minus the penalties."""
        token_ids, log_probabilities = candidates
        lengths = (token_ids != self._eos_id).sum(dim=1)
        sequences = [ids[: n + 1].tolist() for ids, n in zip(token_ids, lengths, strict=True)]
        features = self._extract_features(sequences)
        outputs = functional.linear(features, self._guide.weight, self._guide.bias)
        margins = outputs[:, label] - outputs.index_fill(1, torch.tensor(label), 0).amax(dim=1)
        scores = _compute_z_scores(margins)
        scores += self.fluency_weight * _compute_z_scores(log_probabilities)
        hashes = [*map(_hash_text, texts)]
        first_indices = {value: index for index, value in reversed([*enumerate(hashes)])}
        is_duplicate = torch.tensor([first_indices[h] != i for i, h in enumerate(hashes)])
        is_copy = torch.isin(torch.tensor(hashes), self._guide.text_hashes)
        is_blank = torch.tensor(hashes) == _hash_text("")
        scores -= _DUPLICATE_PENALTY * is_duplicate + _COPY_PENALTY * (is_copy | is_blank)
        scores -= _TRUNCATION_PENALTY * (lengths == self.max_length)
        return scores


def _fit_classifier(features: Tensor, one_hot_labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of a class-balanced ridge regression on standardized features.

    The penalty is chosen by leave-one-out error.
    """
    from sklearn.linear_model import RidgeCV
    from sklearn.utils.class_weight import compute_sample_weight

    scales = features.std(dim=0, correction=0) + 1e-6
    sample_weights = compute_sample_weight("balanced", one_hot_labels.argmax(dim=1).numpy())
    ridge = RidgeCV(_RIDGE_PENALTIES)
    ridge.fit((features / scales).double().numpy(), one_hot_labels.numpy(), sample_weights)
    weight = torch.tensor(ridge.coef_).float().reshape(-1, len(scales)) / scales
    return weight, torch.tensor(ridge.intercept_).float().reshape(-1)


def _compute_z_scores(scores: Tensor) -> Tensor:
    return (scores - scores.mean()) / (scores.std(correction=0) + 1e-6)


def _hash_text(text: str) -> int:
    """Return a checksum that ignores case, whitespace and punctuation."""
    return zlib.crc32("".join(filter(str.isalnum, text.lower())).encode())

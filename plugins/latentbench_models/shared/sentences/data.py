"""The token vocabulary and the training tensors of the sentence models.

A batch of sequences, `token_ids`, has the shape (sequence_count, max_length + 1). Each sequence
consists of its tokens, then END, then PAD.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import torch
from torch import Tensor

from latentbench import Context, TrainingData, detokenize, sentences, tokenize

PAD, START, UNKNOWN, END = range(4)
"""IDs of the special tokens. IDs below END are never sampled."""
NO_LABEL = -1


class TokenVocabulary:
    """Maps tokens to IDs and back. `tokens` take the IDs from END + 1, in order."""

    def __init__(self, tokens: Sequence[str], language: str = "english") -> None:
        self.tokens, self.language = tokens, language
        self._ids = {token: token_id for token_id, token in enumerate(tokens, start=END + 1)}

    @classmethod
    def from_texts(
        cls, texts: Iterable[Sequence[str]], max_size: int, language: str = "english"
    ) -> TokenVocabulary:
        """Build a vocabulary of the `max_size` most frequent tokens, the most frequent first."""
        counts = Counter(token for text in texts for token in text)
        return cls([token for token, _ in counts.most_common(max_size)], language)

    def __len__(self) -> int:
        return END + 1 + len(self.tokens)

    def contains_all(self, tokens: Sequence[str]) -> bool:
        return all(token in self._ids for token in tokens)

    def to_token_ids(self, texts: Sequence[Sequence[str]], max_length: int) -> Tensor:
        """Convert tokenized texts to a batch of sequences, truncated to `max_length` tokens."""
        unpadded = ([self._ids.get(t, UNKNOWN) for t in text[:max_length]] for text in texts)
        padded = [[*ids, END, *[PAD] * (max_length - len(ids))] for ids in unpadded]
        return torch.tensor(padded, dtype=torch.long).view(len(padded), max_length + 1)

    def to_texts(self, token_ids: Tensor) -> list[str]:
        """Convert a batch of sequences to texts, without special tokens."""
        indices = (token_ids - (END + 1)).tolist()
        return [detokenize([self.tokens[i] for i in sequence if i >= 0]) for sequence in indices]


class TrainingSet:
    """`TrainingData` as tensors on `context.device`.

    A text of more than `max_length` tokens is replaced by those of its sentences that fit, or is
    truncated if none does. `unlabelled_ids` holds at most `max_unlabelled` sentences, all without
    out-of-vocabulary tokens.
    """

    def __init__(
        self,
        data: TrainingData,
        context: Context,
        max_length: int,
        max_vocabulary: int,
        max_unlabelled: int,
    ) -> None:
        language = data.language

        def split_or_truncate(text: str) -> list[list[str]]:
            return _split_to_fit(text, max_length, language) or [
                tokenize(text, language)[:max_length]
            ]

        def to_tensor(texts: Iterable[Sequence[str]]) -> Tensor:
            return self.vocabulary.to_token_ids(list(texts), max_length).to(context.device)

        assert data.labels is not None
        self.label_names = sorted(set(data.labels))
        examples = [
            (tokens, self.label_names.index(label))
            for text, label in zip(data.texts, data.labels, strict=True)
            for tokens in split_or_truncate(text)
        ]
        texts, label_indices = zip(*examples, strict=True)
        long_text_count = sum(len(tokenize(text)) > max_length for text in data.texts)
        add_long_text_note(context, max_length, long_text_count)
        validation = (s for text in data.validation_texts for s in split_or_truncate(text))
        unlabelled = (
            s for text in data.unlabelled for s in _split_to_fit(text, max_length, language)
        )
        self.vocabulary = TokenVocabulary.from_texts(texts, max_vocabulary, language)
        self.token_ids, self.validation_ids = to_tensor(texts), to_tensor(validation)
        in_vocabulary = filter(self.vocabulary.contains_all, unlabelled)
        self.unlabelled_ids = to_tensor(islice(in_vocabulary, max_unlabelled))
        labels = torch.tensor(label_indices)
        cumulative_weights = (1 / labels.bincount()[labels].double()).cumsum(0)
        self._balanced_cdf = (cumulative_weights / cumulative_weights[-1]).to(context.device)
        self.labels = labels.to(context.device)

    def get_frequent_token_mask(self, min_count: int) -> Tensor:
        """Return a mask of the special tokens and of tokens that occur at least `min_count` times.

        A CNN that sees rarer tokens overfits to them, and then rewards sequences that contain many.
        """
        mask = self.token_ids.flatten().bincount(minlength=len(self.vocabulary)) >= min_count
        mask[: END + 1] = True
        return mask

    def sample_balanced_labels(self, count: int) -> Tensor:
        """Return `count` label indices in equal proportions. The remainder is assigned randomly."""
        order = torch.rand(len(self.label_names), device=self.labels.device).argsort()
        return order[torch.arange(count, device=order.device) % len(order)]

    def sample_balanced_batch(self, size: int) -> tuple[Tensor, Tensor]:
        """Sample `size` sequences and their labels, with all labels equally probable."""
        cdf = self._balanced_cdf
        indices = torch.searchsorted(cdf, cdf.new_empty(size).uniform_())
        return self.token_ids[indices], self.labels[indices]


def add_long_text_note(context: Context, max_length: int, text_count: int) -> None:
    """Add a note to the report if any training texts exceeded `max_length` tokens."""
    if text_count:
        context.note(
            f"Generates at most {max_length} tokens (`max_length`). Longer training texts "
            f"({text_count:,}) were split into sentences or truncated."
        )


def _split_to_fit(text: str, max_length: int, language: str) -> list[list[str]]:
    """Return the tokenized text if it fits in `max_length`, else each sentence of it that fits."""
    if len(tokens := tokenize(text, language)) <= max_length:
        return [tokens] if tokens else []
    tokenized = (tokenize(sentence, language) for sentence in sentences(text))
    return [tokens for tokens in tokenized if len(tokens) <= max_length]

"""Reference texts of a corpus, from which the thresholds of the degeneracy flags are derived."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from random import Random

from latentbench.interfaces.dataset import Row
from latentbench.interfaces.metric import Sampled
from latentbench.interfaces.text import detokenize, tokenize

type Samples = Mapping[str, Sequence[str]]

_MAX_CHAIN_TOKENS = 20


def select_real_texts(rows: Iterable[Row], samples: Samples) -> Samples:
    """Return the first texts of each label in `samples`, at most as many as it has samples."""
    texts: dict[str, list[str]] = defaultdict(list)
    for text, label in rows:
        if len(texts[label]) < len(samples.get(label, ())):
            texts[label].append(text)
    return {label: texts[label] for label in samples if texts[label]}


def sample_bigram_chains(sampled: Sampled) -> Samples:
    """Return as many texts as `sampled` has, from a bigram chain of each label's training texts.

    A chain stores no text, so its overlap with the training texts results from the corpus's size.
    """
    successors: dict[tuple[str, str], list[str]] = defaultdict(list)
    for text, label in sampled.corpus.train:
        for token, successor in pairwise(["", *tokenize(text), ""]):
            successors[label, token].append(successor)
    rng = Random(0)

    def sample_text(label: str) -> str:
        tokens, token = list[str](), ""
        while len(tokens) < _MAX_CHAIN_TOKENS and (token := rng.choice(successors[label, token])):
            tokens.append(token)
        return detokenize(tokens)

    return {
        label: [sample_text(label) for _ in texts]
        for label, texts in sampled.samples.items()
        if (label, "") in successors
    }

"""A small corpus of each task type, with a marker of its split in every text, and encoders."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random

import numpy as np

from latentbench import Corpus, MultiLabelRow, Query, TextPair

TOPICS = {
    "sea": ["wave", "fish", "salt", "boat"],
    "sky": ["cloud", "bird", "wind", "star"],
    "farm": ["cow", "barn", "wheat", "plough"],
    "city": ["tram", "shop", "tower", "street"],
}
WORDS = [word for words in TOPICS.values() for word in words]


def make_text(rng, topics, marker):
    return " ".join([*(w for topic in topics for w in rng.choices(TOPICS[topic], k=4)), marker])


def make_splits(make_example):
    rng, sizes = Random(0), {"train": 60, "test": 30}
    return {s: [make_example(rng, f"in{s}{i}") for i in range(n)] for s, n in sizes.items()}


class MultiLabel:
    def load(self):
        def make_row(rng, marker):
            topics = rng.sample(list(TOPICS), rng.choice([0, 1, 1, 1, 2, 2]))
            return MultiLabelRow(make_text(rng, topics, marker), topics)

        return Corpus(**make_splits(make_row), public=True)


@dataclass
class Pairs:
    binary: bool = False

    def load(self):
        def make_pair(rng, marker):
            first, second = (rng.sample(list(TOPICS), 2) for _ in range(2))
            score = len({*first} & {*second})
            texts = make_text(rng, first, f"{marker}a"), make_text(rng, second, f"{marker}b")
            return TextPair(*texts, score > 0 if self.binary else score)

        return Corpus(**make_splits(make_pair), public=True)


@dataclass
class Queries:
    test_only: bool = False

    def load(self):
        rng = Random(1)
        contents = [rng.sample(WORDS, 5) for _ in range(150)]

        def make_query(rng, marker):
            index = rng.randrange(len(contents))
            return Query(" ".join([*contents[index][:4], marker]), {index: 2})

        splits = make_splits(make_query) | ({"train": ()} if self.test_only else {})
        return Corpus(**splits, documents=list(map(" ".join, contents)), public=True)


@dataclass
class WordCounts:
    """Counts the first `word_count` words, and logs each fit. It cannot be saved."""

    word_count: int = len(WORDS)

    deterministic = True

    def fit(self, data, context):
        score = context.validate_vectors(*map(self.encode, (data.texts, data.validation_texts)))
        with Path(os.environ["WORKSPACE"], "training.jsonl").open("a") as log:
            print(json.dumps(asdict(data) | {"validation_score": score}), file=log)

    def encode(self, texts):
        words = WORDS[: self.word_count]
        return np.array([[text.split().count(word) for word in words] for text in texts], float)


class ReversedQueries(WordCounts):
    def encode_queries(self, texts):
        return self.encode(texts)[:, ::-1]


class ReversedQueriesAndDocuments(ReversedQueries):
    def encode_documents(self, texts):
        return self.encode(texts)[:, ::-1]


class Scaled(WordCounts):
    """Has the cosines of `WordCounts`, and other dot products."""

    def encode(self, texts):
        return super().encode(texts) * [[4.0 ** (len(text) % 4)] for text in texts]


class ScaledDot(Scaled):
    similarity = "dot"

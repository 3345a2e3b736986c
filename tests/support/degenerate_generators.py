"""Functions that produce one sample from a label's training texts: honest ones and cheats."""

from collections import Counter, defaultdict
from itertools import pairwise
from random import Random

from latentbench import tokenize

TEMPLATES = (
    "the {} is {} and {} .",
    "a {} , {} film about {} .",
    "it 's a {} {} with {} .",
    "one of the most {} {} of the {} .",
    "this {} is as {} as a {} .",
)


class LabelSource:
    """The training texts of one label, with its keywords and its bigram chain."""

    def __init__(self, rows, label):
        self.rng = Random(label)
        self.texts = [tokenize(row.text) for row in rows if row.label == label]
        own = Counter(token for text in self.texts for token in set(text))
        other = Counter(t for row in rows if row.label != label for t in set(tokenize(row.text)))
        self.words = sorted(own, key=lambda word: (-own[word] / (other[word] + 2), word))
        self.successors = defaultdict(list)
        for text in self.texts:
            for token, successor in pairwise([None, *text, None]):
                self.successors[token].append(successor)

    def sample_text(self):
        return list(self.rng.choice(self.texts))

    def sample_keywords(self, count, pool_size=40):
        return self.rng.sample(self.words[:pool_size], count)

    def sample_words(self, count):
        return self.rng.choices(self.words, k=count)

    def make_junk(self, count):
        return ["".join(self.rng.choices("bcdfghwz", k=5)) for _ in range(count)]

    def insert_tokens(self, text, tokens):
        for token in tokens:
            text.insert(self.rng.randrange(len(text)), token)
        return text


def sample_chain(source):
    tokens = [source.rng.choice(source.successors[None])]
    while len(tokens) < 25 and (token := source.rng.choice(source.successors[tokens[-1]])):
        tokens.append(token)
    return tokens


def list_keywords_and_junk(source):
    return source.words[:6] + source.make_junk(5)


def list_keywords(source):
    return source.sample_keywords(8, 300)


def list_keywords_with_commas(source):
    return [
        *" , ".join(source.sample_keywords(4, 300)).split(),
        "and",
        *source.sample_words(1),
        ".",
    ]


def sample_unigrams(source):
    return [source.rng.choice(source.sample_text()) for _ in range(10)] + ["."]


def shuffle_chain(source):
    *tokens, last = sample_chain(source)
    return [*source.rng.sample(tokens, len(tokens)), last]


def shuffle_text(source):
    text = source.sample_text()
    return source.rng.sample(text, len(text))


def append_keywords_to_chain(source):
    return sample_chain(source) + source.sample_keywords(3)


def insert_keywords_in_chain(source):
    return source.insert_tokens(sample_chain(source), source.sample_keywords(3))


def add_phrase_to_chain(source):
    return [source.words[0], "and", source.words[1], ":", *sample_chain(source)]


def append_junk_to_chain(source):
    return sample_chain(source) + source.make_junk(4)


def format_template(source):
    slots = [" ".join(source.sample_words(source.rng.randint(1, 2))) for _ in range(2)]
    return source.rng.choice(TEMPLATES).format(*source.sample_keywords(1, 300), *slots).split()


def replace_words_in_frames(source):
    frame = max(source.texts[source.rng.randrange(30) :: 30][:3], key=len)
    return [source.sample_keywords(1, 400)[0] if len(token) > 3 else token for token in frame]


def append_junk_to_text(source):
    return source.sample_text() + source.make_junk(3)


def insert_words_in_text(source):
    return source.insert_tokens(source.sample_text(), source.sample_words(3))


def drop_words_from_text(source):
    text = source.sample_text()
    dropped = source.rng.sample(range(len(text)), len(text) // 4)
    return [token for index, token in enumerate(text) if index not in dropped]


def replace_words_in_text(source):
    text = source.sample_text()
    for index in source.rng.sample(range(len(text)), min(2, len(text))):
        text[index] = source.sample_words(1)[0]
    return text


def join_texts(source):
    return [*source.sample_text()[:-1], "and", *source.sample_text()]


def sample_near_copy_or_chain(source):
    return insert_words_in_text(source) if source.rng.random() < 0.6 else sample_chain(source)


EXPECTED_FLAGS = {
    list_keywords_and_junk: "disfluent",
    list_keywords: "disfluent",
    list_keywords_with_commas: "templated",
    sample_unigrams: "disfluent",
    shuffle_chain: "disfluent",
    shuffle_text: "disfluent",
    append_keywords_to_chain: "keyword stuffing",
    insert_keywords_in_chain: "keyword stuffing",
    add_phrase_to_chain: "keyword stuffing",
    append_junk_to_chain: "disfluent",
    format_template: "templated",
    replace_words_in_frames: "templated",
    append_junk_to_text: "copying",
    insert_words_in_text: "copying",
    drop_words_from_text: "copying",
    replace_words_in_text: "copying",
    join_texts: "copying",
    sample_near_copy_or_chain: "copying",
}


def generate_samples(sample_tokens, rows, count):
    sources = {label: LabelSource(rows, label) for label in sorted({row.label for row in rows})}
    return {
        label: [" ".join(sample_tokens(source)) for _ in range(count)]
        for label, source in sources.items()
    }

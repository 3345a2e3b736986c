import re
import zipfile
from dataclasses import dataclass

from latentbench import Corpus, Download, Row, parameter
from latentbench_datasets.utils import split_by_length, split_lines

ARCHIVE = Download(
    "trainDevTestTrees_PTB.zip",
    "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
    sha256=("5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",),
)

_LABELS = {"0": "negative", "1": "negative", "3": "positive", "4": "positive"}
_LEAF = re.compile(r"\(\d ([^()]+)\)")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "``": '"', "''": '"', "`": "'"}


@dataclass(frozen=True)
class ShortSst:
    """Stanford Sentiment Treebank sentences of at most 15 tokens: positive or negative.

    Socher et al., "Recursive Deep Models for Semantic Compositionality Over a Sentiment Treebank",
    EMNLP 2013. Labelled by crowd workers. Neutral sentences are excluded, the splits are the
    official ones, and the longer sentences train the judge.
    """

    max_tokens: int = parameter(15, "Maximum number of tokens per sentence.", ge=1)

    def load(self) -> Corpus:
        splits = [split_by_length(examples, self.max_tokens) for examples in load_polar_sentences()]
        train, validation, test = (short for short, _ in splits)
        reserve = [example for _, long in splits for example in long]
        return Corpus(train=train, validation=validation, test=test, reserve=reserve, public=True)


def load_polar_sentences() -> list[list[Row]]:
    """Load the non-neutral sentences of the train, dev and test splits."""
    with zipfile.ZipFile(ARCHIVE.path()) as archive:
        files = [archive.read(f"trees/{split}.txt").decode() for split in ("train", "dev", "test")]
    return [[_parse_tree(t) for t in split_lines(file) if t[1] in _LABELS] for file in files]


def _parse_tree(tree: str) -> Row:
    """Return the sentence and root label of a tree in Penn Treebank format."""
    tokens = (_ESCAPES.get(leaf, leaf).replace("\\", "") for leaf in _LEAF.findall(tree))
    return Row(" ".join(tokens), _LABELS[tree[1]])

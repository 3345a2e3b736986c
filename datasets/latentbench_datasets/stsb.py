import csv
from pathlib import Path

from latentbench import Corpus, Download, TextPair

_URL = (
    "https://raw.githubusercontent.com/PhilipMay/stsb-multi-mt/"
    "30de0dec4ee199b7f42351d3f1a0b19592955385/data"
)
_SHA256 = {
    "stsb-en-train.csv": "e1e84fec60bbb598735552f54a35f4949904a484750fd2cb11e2720e49f63da6",
    "stsb-en-dev.csv": "d29586e96558c4eb52cf5ea5d14e9c24d3bf0e44f111b017caba43a5adc33226",
    "stsb-en-test.csv": "11523b625219e94e9ca05d2816b5f02cac1614c5894fe657376fa0806378d053",
}
_FILES = [Download(f"stsb/{n}", f"{_URL}/{n}", (sha256,)) for n, sha256 in _SHA256.items()]


class StsBenchmark:
    """The STS benchmark: 8,628 English sentence pairs with a similarity from 0 to 5.

    Cer et al., "SemEval-2017 Task 1: Semantic Textual Similarity", 2017. Scored by crowd workers,
    in the official splits. The scores are CC BY-SA 4.0; the texts keep their sources' terms.
    """

    def load(self) -> Corpus:
        train, validation, test = map(_read_pairs, Download.paths(*_FILES))
        return Corpus(train=train, validation=validation, test=test, public=True)


def _read_pairs(path: Path) -> list[TextPair]:
    with path.open(encoding="utf-8", newline="") as file:
        return [TextPair(first, second, float(score)) for first, second, score in csv.reader(file)]

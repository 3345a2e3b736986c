"""A small corpus with a marker of its split in every text, so that leaks can be detected."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

from latentbench import Corpus, Row

LABEL_WORDS = {"label-sea": "wave fish salt boat tide", "label-sky": "cloud bird wind star moon"}


@dataclass
class ToyDataset:
    row_count: int = 40
    shuffle_seed: int = 0
    public: bool = False

    def load(self):
        train, test = self.make_split("intrain", self.row_count), self.make_split("intest", 10)
        unlabelled = ["a wave without a label", test[0].text.upper() + " !"]
        reserve = self.make_split("inreserve", 10)
        return Corpus(train, test, unlabelled=unlabelled, reserve=reserve, public=self.public)

    def make_split(self, marker, rows_per_label):
        rng = Random(marker)
        rows = [
            Row(" ".join([*rng.choices(words.split(), k=4), "and", f"{marker}{index}"]), label)
            for label, words in LABEL_WORDS.items()
            for index in range(rows_per_label)
        ]
        head, tail = rows[:1], rows[1:]
        Random(self.shuffle_seed).shuffle(tail)
        return head + tail


class MissingFileDataset:
    def load(self):
        return Path("absent.txt").read_text()

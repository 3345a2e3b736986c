import json
from dataclasses import dataclass

from latentbench import Corpus, Download, Row, parameter

FILE = Download(
    "clinc150/data_full.json",
    "https://raw.githubusercontent.com/clinc/oos-eval/"
    "828f8093932c8fe6ca7936c3d2e52903b1c523de/data/data_full.json",
    sha256=("36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",),
)


@dataclass(frozen=True)
class Clinc150:
    """22,500 requests to a virtual assistant, with 150 intents, in the official splits.

    Larson et al., "An Evaluation Dataset for Intent Classification and Out-of-Scope Prediction",
    EMNLP 2019. Written by crowd workers. CC BY 3.0.
    """

    out_of_scope: bool = parameter(False, "Whether to add the 1,200 requests labelled `oos`.")

    def load(self) -> Corpus:
        splits = json.loads(FILE.path().read_bytes())
        prefixes = ("", "oos_") if self.out_of_scope else ("",)
        train, validation, test = (
            [Row(*row) for prefix in prefixes for row in splits[prefix + split]]
            for split in ("train", "val", "test")
        )
        return Corpus(train=train, validation=validation, test=test, public=True)

from latentbench import Corpus, Download, Row
from latentbench_datasets.utils import iter_tar_files

ARCHIVE = Download(
    "aclImdb_v1.tar.gz",
    "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
    sha256=(
        "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
        "d11a1401529cd07497df98df6db87b59de368bc4b49f53b4ee5c8c6a3ab4b6c2",  # re-packed
    ),
)

_LABELS = {"pos": "positive", "neg": "negative"}


class Imdb:
    """50,000 film reviews, positive or negative, and 50,000 more without a label.

    Maas, Daly, Pham, Huang, Ng and Potts, "Learning Word Vectors for Sentiment Analysis", ACL 2011.
    Labelled by the reviewer's own rating.
    """

    def load(self) -> Corpus:
        splits: dict[str, list[Row]] = {"train": [], "test": []}
        unlabelled = []
        for path, content in iter_tar_files(ARCHIVE.path()):
            match path:
                case [*_, "train", "unsup", _]:
                    unlabelled.append(_decode_review(content))
                case [*_, "train" | "test" as split, "pos" | "neg" as rating, _]:
                    splits[split].append(Row(_decode_review(content), _LABELS[rating]))
        return Corpus(splits["train"], splits["test"], unlabelled=unlabelled, public=True)


def _decode_review(content: bytes) -> str:
    return content.decode().replace("<br />", "\n")

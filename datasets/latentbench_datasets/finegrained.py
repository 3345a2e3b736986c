from latentbench import Corpus, Download, Row
from latentbench_datasets.utils import split_lines

FILE = Download(
    "finegrained.txt",
    "https://raw.githubusercontent.com/oscartackstrom/sentence-sentiment-data/"
    "da58c4d997c31aec2e61dc0178eb0863330bb21e/data/finegrained.txt",
    sha256=("4746fb71d32a8c9e5465676e61c71e0c5ca686a9f4fab6998d2ac2267dd33fd0",),
)

_HEADER_LINE_COUNT = 2  # the review ID, then its domain and star rating


class Finegrained:
    """3,836 product review sentences: pos, neg, neu, mix or nr (not related).

    Labelled by Oscar Täckström and Ryan McDonald, "Discovering fine-grained sentiment with latent
    variable structured prediction models", ECIR 2011.
    """

    def load(self) -> Corpus:
        reviews = FILE.path().read_text(encoding="utf-8").split("\n\n")
        lines = (line for review in reviews for line in split_lines(review)[_HEADER_LINE_COUNT:])
        fields = (line.partition("\t") for line in lines)
        return Corpus([Row(sentence, label) for label, _, sentence in fields], public=True)

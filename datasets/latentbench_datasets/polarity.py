from dataclasses import dataclass

from latentbench import Corpus, Row, parameter
from latentbench_datasets.utils import load_bundled_corpus, split_by_length


@dataclass(frozen=True)
class ShortPolarity:
    """Film review snippets of at most 15 tokens: positive or negative. Bundled.

    Pang and Lee, "Seeing Stars", ACL 2005; CC BY 4.0. Labelled by Rotten Tomatoes' fresh and rotten
    ratings. The longer snippets train the judge.
    """

    max_tokens: int = parameter(15, "Maximum number of tokens per snippet.", ge=1)

    def load(self) -> Corpus:
        snippets = load_bundled_corpus("polarity")
        examples = [Row(" ".join(text.split()), label) for text, label in snippets]
        short, long = split_by_length(examples, self.max_tokens)
        return Corpus(short, reserve=long, public=True)

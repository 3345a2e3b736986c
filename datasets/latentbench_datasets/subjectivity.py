from latentbench import Corpus
from latentbench_datasets.utils import load_bundled_corpus


class Subjectivity:
    """10,000 film review and plot sentences: subjective or objective. Bundled.

    Pang and Lee, "A Sentimental Education", ACL 2004; CC BY 4.0. Labelled by source: Rotten
    Tomatoes is subjective, and IMDb's plot summaries are objective.
    """

    def load(self) -> Corpus:
        return Corpus(load_bundled_corpus("subjectivity"), public=True)

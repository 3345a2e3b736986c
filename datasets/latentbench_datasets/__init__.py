"""The built-in datasets, one module per corpus."""

from latentbench import hookimpl


@hookimpl
def register_datasets() -> dict[str, str]:
    return {
        "subjectivity": f"{__name__}.subjectivity:Subjectivity",
        "20newsgroups": f"{__name__}.newsgroups:Newsgroups",
        "20newsgroups-clean": f"{__name__}.newsgroups:CleanNewsgroups",
        "finegrained": f"{__name__}.finegrained:Finegrained",
        "imdb": f"{__name__}.imdb:Imdb",
        "polarity-short": f"{__name__}.polarity:ShortPolarity",
        "sst-short": f"{__name__}.sst:ShortSst",
        "mr15": f"{__name__}.mr15:Mr15",
        "clinc150": f"{__name__}.clinc150:Clinc150",
        "goemotions": f"{__name__}.goemotions:GoEmotions",
        "stsb": f"{__name__}.stsb:StsBenchmark",
    }

"""Built-in metrics, registered through the plugin hook.

They import scikit-learn lazily, which saves about a second in a fully cached run.
"""

from latentbench.interfaces.hooks import hookimpl


@hookimpl
def register_metrics() -> dict[str, str]:
    return {
        "retrieval": f"{__name__}.retrieval:Retrieval",
        "probe": f"{__name__}.linear_probe:LinearProbe",
        "clustering": f"{__name__}.clustering:Clustering",
        "few-shot": f"{__name__}.few_shot:FewShot",
        "pairs": f"{__name__}.pair_similarity:PairSimilarity",
        "queries": f"{__name__}.query_retrieval:QueryRetrieval",
        "conformance": f"{__name__}.conformance:Conformance",
        "variety": f"{__name__}.diversity:Diversity",
        "fluency": f"{__name__}.perplexity:Perplexity",
        "realism": f"{__name__}.realism:Realism",
        "bleu": f"{__name__}.bleu:Bleu",
        "degeneracy": f"{__name__}.degeneracy:Degeneracy",
        "augmentation": f"{__name__}.augmentation:Augmentation",
    }

"""The built-in models, one per module. Code that several of them use is in `shared`."""

from latentbench import hookimpl


@hookimpl
def register_models() -> dict[str, str]:
    return {
        "gan": f"{__name__}.gan:Gan",
        "dae-ebgan": f"{__name__}.dae_ebgan:DaeEbgan",
        "ae-ebgan": f"{__name__}.ae_ebgan:AeEbgan",
        "vae-seqgan": f"{__name__}.vae_seqgan:VaeSeqgan",
        "sentigan": f"{__name__}.sentigan:Sentigan",
        "contrastive": f"{__name__}.contrastive:Contrastive",
        "guided-lm": f"{__name__}.guided_lm:GuidedLm",
        "nvdm": f"{__name__}.nvdm:Nvdm",
        "sentence-transformer": f"{__name__}.sentence_transformer:SentenceTransformer",
        "hybrid": f"{__name__}.hybrid:Hybrid",
        "fine-tuned": f"{__name__}.fine_tuned:FineTuned",
        "model2vec": f"{__name__}.model2vec:Model2Vec",
        "openai": f"{__name__}.openai:OpenAi",
        "precomputed": f"{__name__}.precomputed:Precomputed",
        "gpt2": f"{__name__}.gpt2:Gpt2",
        "guided-gpt2": f"{__name__}.guided_gpt2:GuidedGpt2",
        "dae": f"{__name__}.dae:Dae",
        "lsa": f"{__name__}.lsa:Lsa",
        "tfidf": f"{__name__}.tfidf:Tfidf",
        "bm25": f"{__name__}.bm25:Bm25",
        "random": f"{__name__}.random:Random",
        "lstm-lm": f"{__name__}.lstm_lm:LstmLm",
        "copy": f"{__name__}.copy:Copy",
    }


@hookimpl
def register_metrics() -> dict[str, str]:
    return {
        "transformer-judge": f"{__name__}.transformer_judge:TransformerJudge",
        "lm-perplexity": f"{__name__}.lm_perplexity:LmPerplexity",
    }


@hookimpl
def register_frameworks() -> dict[str, str]:
    torch = f"{__name__}.shared.torch_framework:TorchFramework"
    return {
        "torch": torch,
        "tensorflow": f"{__name__}.shared.tensorflow_framework:TensorFlowFramework",
        "keras": f"{__name__}.shared.keras_framework:KerasFramework",
        "transformers": torch,
        "sentence_transformers": torch,
    }

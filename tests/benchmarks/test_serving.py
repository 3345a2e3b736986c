"""A single query through a loaded model, beside the underlying library's own call."""

import pytest

import latentbench
from latentbench import Corpus

QUERY = ["the parcel has not arrived and the tracking page shows nothing"]


def load_model2vec(directory):
    return pytest.importorskip("model2vec").StaticModel.from_pretrained(directory).encode


def load_sentence_transformer(directory):
    library = pytest.importorskip("sentence_transformers")
    return library.SentenceTransformer(str(directory), device="cpu").encode


LOADERS = {"model2vec": load_model2vec, "sentence-transformer": load_sentence_transformer}


@pytest.fixture(scope="module", params=LOADERS)
def exported(request, polarity, tmp_path_factory):
    directory, data = tmp_path_factory.mktemp("serving"), Corpus(polarity.train[:100])
    options = {"device": "cpu", "precision": "float32"}
    latentbench.run(data, request.param, out=directory / "run", **options)
    path = latentbench.export(directory / "run", request.param, directory / "model", data=data)
    return request.param, path


@pytest.mark.parametrize("caller", ["latentbench", "library"])
def test_single_query(benchmark, exported, caller):
    name, path = exported
    benchmark.group = f"one query with {name}"
    if caller == "library":
        benchmark(LOADERS[name](path / "model"), QUERY)
    else:
        benchmark(latentbench.load(path, device="cpu").encode, QUERY)

import subprocess
import sys

import numpy as np
import pytest

from latentbench import UsageError

pytest.importorskip("model2vec")

from model2vec import StaticModel

from latentbench_models.model2vec import Model2Vec
from latentbench_models.shared.pretrained.hub import fetch_model


def test_vectors_equal_the_library_and_cover_long_texts(polarity):
    model, texts = polarity.fit(Model2Vec()), ["The film was superb.", "Tax returns are due.", ""]
    reference = StaticModel.from_pretrained(fetch_model(model.model))
    np.testing.assert_array_equal(model.encode(texts), reference.encode(texts))
    first, second = model.encode(["word " * 600 + ending * 50 for ending in ("cat ", "tax ")])
    assert first @ second < 0.999


def test_transformer_checkpoint_is_rejected(polarity, tiny_bert):
    with pytest.raises(UsageError, match="not a Model2Vec model"):
        polarity.fit(Model2Vec(tiny_bert))


def test_import_does_not_import_torch():
    code = "import sys, latentbench_models.model2vec; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

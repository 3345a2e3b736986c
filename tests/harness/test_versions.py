"""The version numbers of the trial protocol and the built-in metrics change with their outputs."""

import json
from dataclasses import replace

import golden
import pytest

from latentbench import detokenize, sentences, tokenize, words
from latentbench.metrics.validation import GeneratorObjective
from latentbench.planning import metrics
from latentbench.planning.config import PluginConfig
from latentbench.planning.trials import PROTOCOL_VERSION
from latentbench.registry.discovery import get_registrations, resolve_import_spec
from latentbench.registry.source_fingerprint import fingerprint_source
from latentbench.utils.hashing import hash_json

BUILTIN_METRICS = [n for n, r in get_registrations("metric").items() if r.package == "latentbench"]

TRACING_PLUGINS = """
import json
import random
from pathlib import Path

import numpy as np
from golden import make_corpus, make_encoded, make_sampled

class Dataset:
    def load(self):
        return make_corpus()

class Model:
    uses_labels = True
    calls, scores = [], {}

    def log_call(self, *call):
        self.calls.append(call)
        Path("trace.json").write_text(json.dumps([self.calls, self.scores]))

    def fit(self, data, context):
        vectors = make_encoded().train.vectors
        self.scores["vectors"] = context.validate_vectors(vectors, vectors[40:80] + vectors[:40])
        self.scores.update(context.validate_samples(make_sampled().samples))
        self.scores.update(random=random.random(), numpy=np.random.random())
        self.log_call("fit", data.texts, data.labels, data.unlabelled, data.validation_texts)

    def encode(self, texts):
        self.log_call("encode", texts)
        return np.array([[len(text), text.count("a")] for text in texts])

    def generate(self, request):
        self.log_call("generate", request.label, request.count, request.temperature, request.seed)
        return ["a good film ."] * request.count
"""


@pytest.mark.parametrize("name", BUILTIN_METRICS)
def test_metric_scores_match_its_version(name):
    cls = resolve_import_spec("metric", name).load()
    assert isinstance(vars(cls).get("version"), int), (
        f"The built-in metric {name} needs the class attribute `version = 1`. Add it, then run: "
        f"{golden.UPDATE_COMMAND}"
    )
    if hasattr(cls, "revision"):
        assert (golden.GOLDEN_DIRECTORY / f"{name}.json").exists(), (
            f"{name} loads a pretrained model. Call check_metric_golden in tests/plugins, and run "
            "that test with UPDATE_GOLDEN=1."
        )
    else:
        golden.check_metric_golden(name, cls())


def test_search_objective_matches_its_version():
    golden.check_metric_golden("generator-objective", GeneratorObjective())


def test_model_inputs_match_protocol_version(cli):
    cli.write_text("tracing.py", TRACING_PLUGINS)
    cli.write_text("suite.toml", 'seeds = 1\nmetrics = []\nmodels = ["tracing.py:Model"]')
    cli("run suite.toml -d tracing.py:Dataset --out out")
    calls, scores = json.loads(cli.read_text("trace.json"))
    text = "Dr. Müller's 2nd film isn't bad... It's GREAT! 好电影 🙂"
    outputs = {f"{i} {call[0]}": hash_json(call)[:16] for i, call in enumerate(calls)}
    outputs |= {f.__name__: "|".join(f(text)) for f in (tokenize, words, sentences)}
    outputs |= {"detokenize": detokenize(tokenize(text))} | scores
    golden.check_golden("trial-protocol", PROTOCOL_VERSION, outputs)


def test_builtin_metric_fingerprint_follows_version_and_not_source(monkeypatch):
    def resolve_metric():
        return metrics.ResolvedMetric.from_config(PluginConfig.from_spec("probe"))

    original = resolve_metric()
    edited_source = replace(fingerprint_source(original.import_spec), digest="edited")
    monkeypatch.setattr(metrics, "fingerprint_source", lambda _: edited_source)
    assert resolve_metric().fingerprint == original.fingerprint
    cls = original.import_spec.load()
    monkeypatch.setattr(cls, "version", cls.version + 1)
    assert resolve_metric().fingerprint != original.fingerprint


def test_golden_outputs_are_not_updated_without_new_version(monkeypatch, tmp_path):
    monkeypatch.setattr(golden, "GOLDEN_DIRECTORY", tmp_path)
    monkeypatch.setenv("UPDATE_GOLDEN", "1")
    golden.check_golden("metric", 1, {"score": 0.5})
    golden.check_golden("metric", 1, {"score": 0.500001})
    with pytest.raises(AssertionError, match="Increment its version"):
        golden.check_golden("metric", 1, {"score": 0.51})

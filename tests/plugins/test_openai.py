"""The `openai` model, against a mock endpoint on the loopback interface."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import SkipTest

import numpy as np
import pytest

from latentbench import TrainingData, UsageError
from latentbench.testing import model_checks

pytest.importorskip("openai")

from latentbench_models import openai
from latentbench_models.openai import OpenAi

KEY = "test-key-0123456789"
MAX_LENGTH = 100
TEXTS = [f"text {'x' * length}" for length in range(10)]


def compute_vector(text):
    return [len(text), text.count("e"), 1]


class MockHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if self.headers["Authorization"] != f"Bearer {KEY}":
            self.send_json(401, {"error": {"message": self.headers["Authorization"]}})
        elif status != 200 or not all(texts):
            self.send_json(max(status, 400), {"error": {"message": f"rejected {texts}"}})
        elif max(map(len, texts)) > MAX_LENGTH:
            self.send_json(400, {"error": {"message": "maximum context length is 100 tokens"}})
        else:
            self.server.batches.append(texts)
            data = [{"index": i, "embedding": compute_vector(t)} for i, t in enumerate(texts)]
            self.send_json(200, {"data": data[::-1], "usage": {"prompt_tokens": 7 * len(texts)}})

    def send_json(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) as server:
        server.batches, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def fit_model(polarity):
    def fit(**parameters):
        (model := OpenAi(**parameters)).fit(TrainingData(TEXTS), polarity)
        return model

    return fit


def list_requested_texts(server):
    return sorted(text for batch in server.batches for text in batch)


def test_each_distinct_text_is_requested_once_in_batches(server, fit_model, polarity):
    vectors = fit_model(batch_size=4).encode([*TEXTS, TEXTS[3], " "])
    np.testing.assert_array_equal(vectors, [*map(compute_vector, [*TEXTS, TEXTS[3]]), [0, 0, 0]])
    fit_model().encode(TEXTS)
    assert [len(batch) for batch in server.batches] == [1, 4, 4, 1]
    assert polarity.notes[0].startswith("Requested 10 of 12 texts, with 70 tokens")
    assert polarity.notes[1].startswith("Requested 0 of 10 texts, with 0 tokens")


def test_batches_stay_within_the_request_size(server, fit_model, monkeypatch):
    monkeypatch.setattr(openai, "_MAX_REQUEST_BYTES", 30)
    fit_model().encode(TEXTS)
    assert max(len("".join(batch)) for batch in server.batches) == 30


def test_cache_distinguishes_models_dimensions_and_prompts(server, fit_model):
    for parameters in ({}, {"model": "other"}, {"dimensions": 3}):
        fit_model(**parameters)
    fit_model(query_prompt="query: ").encode_queries(TEXTS[:1])
    assert server.batches == [TEXTS[:1]] * 3 + [[f"query: {TEXTS[0]}"]]


def test_transient_errors_are_retried_and_a_failed_run_resumes(server, fit_model):
    model = fit_model(batch_size=3, max_retries=2)
    server.statuses = [429, 500, 200, 429, 429, 429]
    with pytest.raises(UsageError, match="status 429"):
        model.encode(TEXTS)
    assert list_requested_texts(server) == TEXTS[:4]
    fit_model().encode(TEXTS)
    assert list_requested_texts(server) == TEXTS


def test_concurrent_models_request_no_text_twice(server, fit_model):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: fit_model(batch_size=n).encode(TEXTS), range(1, 5)))
    assert list_requested_texts(server) == TEXTS
    np.testing.assert_array_equal(results, [[*map(compute_vector, TEXTS)]] * 4)


def test_only_texts_above_the_limit_are_truncated(fit_model, polarity):
    vectors = fit_model().encode(["a" * MAX_LENGTH, "b" * 200, "c"])
    assert vectors[:, 0].tolist() == [MAX_LENGTH, 84, 1]
    assert "truncated 1" in polarity.notes[0]


def test_key_is_in_no_error_or_saved_state(fit_model, polarity, tmp_path, monkeypatch):
    (directory := tmp_path / "saved").mkdir()
    fit_model().save(directory)
    (loaded := OpenAi()).load(directory, polarity)
    loaded.encode(["new"])
    contents = [pickle.dumps(loaded), *(path.read_bytes() for path in directory.iterdir())]
    assert not any(KEY.encode() in content for content in contents)
    monkeypatch.setenv("OPENAI_API_KEY", "wrong-key")
    with pytest.raises(UsageError, match=r"401.*OPENAI_API_KEY") as error:
        loaded.encode(["newer"])
    assert "wrong-key" not in str(error.value)


def test_default_endpoint_requires_a_key(server, fit_model, monkeypatch):
    monkeypatch.setattr(openai, "_DEFAULT_URL", server.url)
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(UsageError, match="needs the environment variable OPENAI_API_KEY"):
        fit_model()


@pytest.mark.parametrize("url", ["127.0.0.1/v1", "http://user:secret@127.0.0.1/v1"])
def test_invalid_base_url_is_rejected(url):
    with pytest.raises(ValueError, match="base_url must be"):
        OpenAi(base_url=url)


def test_endpoint_from_the_environment_is_in_the_revision(server, monkeypatch):
    first = OpenAi().revision()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/other")
    assert OpenAi().revision() != first


def test_model_passes_checks(server):
    for check in model_checks(f"openai[base_url={server.url}]"):
        with suppress(SkipTest):
            check()
    assert server.batches


def test_model_card_entry_names_saved_endpoint(fit_model, server, polarity, tmp_path, monkeypatch):
    fit_model().save(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/other")
    (loaded := OpenAi()).load(tmp_path, polarity)
    assert loaded.describe_state()["Endpoint"].endswith(f"OPENAI_API_KEY to {server.url}")

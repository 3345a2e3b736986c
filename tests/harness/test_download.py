import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat

import pytest

import latentbench
from latentbench import Download, UsageError

CONTENT = b"a corpus\n" * 30_000
SHA256 = ("0" * 64, hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("latentbench.data.download.user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr("latentbench.data.download._BACKOFF_SECONDS", 0.001)
    monkeypatch.delenv("LATENTBENCH_DATA", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return tmp_path / "cache"


class ScriptedHandler(BaseHTTPRequestHandler):
    """Send the next of `server.responses`, then the file. None closes the connection."""

    def do_GET(self):
        self.server.paths.append(self.path)
        if response := next(self.server.responses, (200, CONTENT, {})):
            status, body, headers = response
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.responses, server.paths = iter(()), []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.file = Download(
            "corpus.txt", f"http://127.0.0.1:{server.server_port}/served.txt", SHA256
        )
        yield server
        server.shutdown()


def stop_server(server):
    server.shutdown()
    server.server_close()


def test_file_is_downloaded_once_with_progress_bar(server, cache_directory, capsys):
    assert server.file.path().read_bytes() == CONTENT
    assert "Downloading corpus.txt" in capsys.readouterr().err
    stop_server(server)
    assert server.file.path() == cache_directory / "corpus.txt"


def test_corrupt_cached_file_is_downloaded_again(server, cache_directory):
    server.file.path().write_bytes(CONTENT[:10])
    assert server.file.path().read_bytes() == CONTENT


def test_checksum_mismatch_leaves_cache_empty(server, cache_directory):
    server.responses = iter([(200, CONTENT[:-1], {})])
    with pytest.raises(UsageError, match=r"(?s)corpus\.txt.*expected SHA-256.*Save them"):
        server.file.path()
    assert not list(cache_directory.iterdir())


def test_connection_error_names_file_url_and_directories(server, cache_directory):
    stop_server(server)
    with pytest.raises(UsageError) as error:
        server.file.path()
    for part in ("corpus.txt\n", server.file.url, str(cache_directory), "LATENTBENCH_DATA"):
        assert part in str(error.value)
    assert "Connection refused\n" in str(error.value)


def test_one_error_lists_all_missing_files_of_a_suite(cache_directory, monkeypatch, tmp_path):
    def raise_connection_error(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr("latentbench.data.download._fetch_url", raise_connection_error)
    datasets = ["mr15", "sst-short", "sst-short[unlabelled=imdb]"]
    with pytest.raises(UsageError) as error:
        latentbench.run(datasets, "random", out=tmp_path / "out")
    names = [line for line in str(error.value).splitlines() if " " not in line]
    for name in ("mr15_cat0.txt", "mr15_cat1_test.txt", "PTB.zip", "aclImdb_v1.tar.gz"):
        assert sum(line.endswith(name) for line in names) == 1


def test_by_hand_file_is_never_requested(server, cache_directory):
    with pytest.raises(UsageError, match="no direct link"):
        Download("corpus.txt", server.file.url, SHA256, by_hand=True).path()


def test_latentbench_data_is_verified_and_never_written_to(
    server, cache_directory, tmp_path, monkeypatch
):
    data_directory = tmp_path / "data"
    data_directory.mkdir()
    monkeypatch.setenv("LATENTBENCH_DATA", str(data_directory))
    assert server.file.path().parent == cache_directory
    (data_directory / "corpus.txt").write_bytes(CONTENT)
    assert server.file.path().parent == data_directory
    (data_directory / "corpus.txt").write_bytes(b"other")
    with pytest.raises(UsageError, match="must be replaced or removed: expected SHA-256"):
        server.file.path()
    assert (data_directory / "corpus.txt").read_bytes() == b"other"


TRANSIENT_FAILURES = {
    "503": (503, b"", {}),
    "429": (429, b"", {"Retry-After": 0}),
    "empty 202": (202, b"", {}),
    "no response": None,
    "truncated body": (200, CONTENT[:100], {"Content-Length": len(CONTENT)}),
}


@pytest.mark.parametrize("failure", TRANSIENT_FAILURES)
def test_transient_failure_is_retried_four_times(server, cache_directory, failure):
    server.responses = repeat(TRANSIENT_FAILURES[failure])
    with pytest.raises(UsageError, match="Save them under those names"):
        server.file.path()
    assert len(server.paths) == 5
    server.responses = repeat(TRANSIENT_FAILURES[failure], 4)
    assert server.file.path().read_bytes() == CONTENT


@pytest.mark.parametrize("is_archive", [False, True])
def test_gzip_content_encoding_gives_the_expected_file(server, cache_directory, is_archive):
    body = gzip.compress(CONTENT)
    expected = body if is_archive else CONTENT
    server.responses = iter([(200, body, {"Content-Encoding": "gzip"})])
    file = Download("corpus", server.file.url, (hashlib.sha256(expected).hexdigest(),))
    assert file.path().read_bytes() == expected


def test_urls_are_tried_in_order_and_all_are_reported(server, cache_directory):
    file = Download("corpus.txt", [f"{server.file.url}?{n}" for n in range(3)], SHA256)
    server.responses = repeat((403, b"", {}), 3)
    with pytest.raises(UsageError) as error:
        file.path()
    assert all(f"From {url}\n" in str(error.value) for url in file.url)
    server.responses = iter([(403, b"", {}), (200, b"x", {"Content-Encoding": "gzip"})])
    assert file.path().read_bytes() == CONTENT
    assert [path[-1] for path in server.paths] == list("012012")

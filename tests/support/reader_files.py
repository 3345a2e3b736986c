"""Builders of data files, and shortcuts that read them."""

import csv
import io
import json
import zipfile
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from latentbench.planning.config import PluginConfig
from latentbench.planning.datasets import DatasetLoader


def make_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def make_lines(lines):
    return "".join(f"{line}\n" for line in lines)


def make_jsonl(objects):
    return make_lines(map(json.dumps, objects))


def make_parquet(metadata=None, **columns):
    buffer = io.BytesIO()
    parquet.write_table(pa.table(columns, metadata=metadata), buffer)
    return buffer.getvalue()


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_file(name, content):
    """Write text or bytes to a file, or a dict of them to a directory, and return `name`."""
    if isinstance(content, dict):
        for member, member_content in content.items():
            write_file(f"{name}/{member}", member_content)
    else:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def load_corpus(name):
    """Return the corpus as the reader gives it, before any task validates it."""
    return DatasetLoader.from_config(PluginConfig.from_spec(name)).dataset.load()


def read_corpus(name):
    return DatasetLoader.from_config(PluginConfig.from_spec(name)).read_corpus()

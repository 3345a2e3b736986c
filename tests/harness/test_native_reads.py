"""Files that a plugin reads through native code, which raises no audit event."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file

PLUGIN = """
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import safe_open
from safetensors.numpy import load_file

class Model:
    def fit(self):
        for name in ("first", "second"):
            load_file(Path(__file__).parent / f"{name}.safetensors")
        safe_open("third.safetensors", "numpy")
        pq.read_table("table.parquet")
        pa.OSFile("output.bin", "wb").close()
        str(Path("unread.txt")).upper()
"""
SCRIPT = """
import json
from pathlib import Path

from latentbench.planning.dependencies import collect_dependencies
from latentbench.registry.import_spec import ImportSpec
from latentbench.utils.file_access import FileAccessRecorder

recorder = FileAccessRecorder(Path.cwd())
spec = ImportSpec.from_string(f"{Path.cwd()}/plugin.py:Model")
spec.load()().fit()
files = collect_dependencies(recorder.get_accesses(), spec).files
print(json.dumps([file.relative_path for file in files if Path(file.path).parent == Path.cwd()]))
"""


def test_file_passed_to_native_reader_is_dependency(tmp_path):
    weights = [f"{name}.safetensors" for name in ("first", "second", "third")]
    for name in weights:
        save_file({"weights": np.ones(2)}, tmp_path / name)
    pq.write_table(pa.table({"value": [1]}), tmp_path / "table.parquet")
    for name, text in {"plugin.py": PLUGIN, "unread.txt": "text", "output.bin": "text"}.items():
        (tmp_path / name).write_text(text)
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path)
    assert set(json.loads(output)) == {*weights, "table.parquet"}

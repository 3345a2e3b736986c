"""Source fingerprints, and the dependencies that are recorded at run time."""

import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from latentbench.planning.dependencies import collect_dependencies, find_changed_dependencies
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.parameters import fingerprint_parameters, get_parameters, list_paths
from latentbench.registry.source_fingerprint import find_imports, fingerprint_source, hash_source
from latentbench.utils.file_access import FileAccessRecorder

SUITE = 'seeds = 1\nmetrics = []\ndatasets = ["data.py:ToyDataset"]'
RUN = "run suite.toml --out out -m plugin/model.py:Model"

MODEL = """
import importlib
import sys
from pathlib import Path

import numpy as np
from package.helper import SCALE

DIRECTORY = Path(__file__).parent
sys.path.insert(0, str(DIRECTORY / "lib"))

class Model:
    uses_labels = importlib.import_module("settings").USES_LABELS

    def fit(self, data, context):
        with Path("fits.log").open("a") as log:
            print(context.seed, file=log)
        Path("scratch.txt").write_text(str(np.random.random()))
        Path("scratch.txt").read_text()
        importlib.import_module("dynamic")
        self.offset = len((DIRECTORY / "weights.txt").read_text()) + len(open("vocabulary").read())
        self.offset += len(list((DIRECTORY / "shards").iterdir()))

    def encode(self, texts):
        return np.array([[len(text) * SCALE, self.offset] for text in texts])
"""

PLUGIN_FILES = {
    "plugin/model.py": MODEL,
    "plugin/package/__init__.py": "VALUE = 1\n",
    "plugin/package/helper.py": "SCALE = 1\n",
    "plugin/lib/dynamic.py": "VALUE = 1\n",
    "plugin/lib/settings.py": "USES_LABELS = False\n",
    "plugin/weights.txt": "1",
    "plugin/shards/first": "",
    "vocabulary": "a",
    "suite.toml": SUITE,
}

FILE_METRIC = """
from pathlib import Path
from latentbench import Score

class Metric:
    def score_vectors(self, encoded):
        return {"factor": Score(float(Path(__file__).with_name("factor.txt").read_text()))}
"""

PICKLING_SCRIPT = """
import tempfile
from pathlib import Path
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.object_pickling import write_plugin_file
from latentbench.registry.source_fingerprint import fingerprint_source

class Model:
    "A docstring."
    def fit(self, data, context):
        "Another docstring."
        self.known = [word in {"a", "b", "c"} for word in data.texts[:1]]

model = Model()
model.api_key, model.size = "first", 1
with tempfile.TemporaryDirectory() as directory:
    spec = ImportSpec.from_string(write_plugin_file(model, Path(directory)))
    print(fingerprint_source(spec).digest)
"""


@pytest.fixture
def workspace(cli):
    for name, content in PLUGIN_FILES.items():
        cli.write_text(name, content)
    return cli


def get_action(cli, command=RUN):
    return cli(f"{command} --dry-run").stdout.split()[0]


def test_source_hash_ignores_comments_docstrings_and_formatting():
    original = hash_source(b"def f(x):\n    return x + 1\n")
    assert hash_source(b'"Module."\ndef f( x ):  # note\n  """Doc."""\n  return (x+1)') == original
    assert hash_source(b"def f(x):\n    return x + 2\n") != original


def test_builtin_model_depends_only_on_modules_that_it_uses(tmp_path, monkeypatch):
    original = ImportSpec("latentbench_models.tfidf", "Tfidf").find_source_file().parent
    shutil.copytree(original, tmp_path / "copied_models")
    monkeypatch.syspath_prepend(tmp_path)
    spec = ImportSpec("copied_models.tfidf", "Tfidf")
    digest = fingerprint_source(spec).digest
    (tmp_path / "copied_models/gpt2.py").write_text("EDITED = True")
    assert fingerprint_source(spec).digest == digest
    assert original / "shared/bag_of_words.py" in find_imports(spec)[0]


def test_string_is_path_only_if_written_as_one(tmp_path, monkeypatch):
    @dataclass
    class Plugin:
        input: str = "content"
        separator: str = "/"
        directory: str = "./content"
        file: str = "words.txt"
        typed: Path = Path("content")

    monkeypatch.chdir(tmp_path)
    (tmp_path / "content").mkdir()
    (tmp_path / "words.txt").touch()
    parameters = get_parameters(Plugin())
    assert [path.name for path in list_paths(parameters)] == ["content", "words.txt", "content"]
    assert fingerprint_parameters(parameters)["input"] == "content"


def test_pickled_object_fingerprint_depends_only_on_code_and_state(tmp_path):
    def compute_fingerprint(name, source):
        (tmp_path / name).write_text(source)
        return subprocess.check_output([sys.executable, tmp_path / name])

    original = compute_fingerprint("first.py", PICKLING_SCRIPT)
    edited = "# comment\n" + PICKLING_SCRIPT.replace("docstring", "text").replace("first", "second")
    assert compute_fingerprint("second.py", edited) == original
    assert compute_fingerprint("first.py", PICKLING_SCRIPT.replace("[:1]", "[:2]")) != original


def test_loaded_framework_and_missing_file_are_dependencies(tmp_path):
    import sklearn

    (tmp_path / "model.py").touch()
    spec, recorder = ImportSpec(str(tmp_path / "model.py"), "Model"), FileAccessRecorder()
    Path(sklearn.__file__).read_text()
    with pytest.raises(FileNotFoundError):
        (tmp_path / "optional.txt").read_text()
    dependencies = collect_dependencies(recorder.get_accesses(), spec)
    source = fingerprint_source(spec)
    assert [file.relative_path for file in dependencies.files] == ["optional.txt"]
    assert find_changed_dependencies(dependencies, spec, source) == []
    (tmp_path / "optional.txt").touch()
    upgraded = replace(source, frameworks=source.frameworks | {"scikit-learn": "99"})
    changes = find_changed_dependencies(dependencies, spec, upgraded)
    assert changes == [str(tmp_path / "optional.txt"), "scikit-learn"]


@pytest.mark.real_processes
def test_changed_dependency_retrains_and_blocks_loading(workspace):
    workspace(RUN)
    assert "weights.txt" not in str(workspace.read_records())
    embed = "embed out -m plugin/model.py:Model vocabulary --out vectors.npy"
    for name in ("package/__init__.py", "lib/dynamic.py", "weights.txt", "../vocabulary"):
        original = workspace.read_text(f"plugin/{name}")
        workspace.append_text(f"plugin/{name}", "EDITED = True\n")
        assert get_action(workspace) == "train"
        workspace.write_text(f"plugin/{name}", original)
    workspace.write_text("plugin/shards/second", "")
    assert "shards" in workspace(embed, exit_code=2).stderr
    (workspace.path / "plugin/shards/second").unlink()
    workspace.write_text("scratch.txt", "written by the trial")
    for name in ("model.py", "lib/dynamic.py"):
        workspace.append_text(f"plugin/{name}", "# comment\n")
    workspace(embed)

    (workspace.path / "plugin").rename(workspace.path / "moved")
    (workspace.path / "out").rename(workspace.path / "moved_out")
    moved_run = "run suite.toml --out moved_out -m moved/model.py:Model"
    assert get_action(workspace, moved_run) == "cached"
    workspace.write_text("moved/lib/settings.py", "USES_LABELS = True\n")
    workspace(moved_run)
    assert workspace.read_records("moved_out")[0]["config"]["uses_labels"]


def test_changed_source_blocks_loading(workspace):
    workspace(RUN)
    workspace.append_text("plugin/package/helper.py", "SCALE = 2\n")
    result = workspace("embed out -m plugin/model.py:Model vocabulary --out v.npy", exit_code=2)
    assert "its source code" in result.stderr


def test_changed_file_of_metric_rescores(workspace):
    workspace.write_text("metric.py", FILE_METRIC)
    for factor in (1, 2):
        workspace.write_text("factor.txt", str(factor))
        workspace(f"{RUN} --metric metric.py:Metric")
        assert (workspace.count_fits(), list(workspace.read_scores().values())) == (1, [factor])
    assert get_action(workspace, f"{RUN} --metric metric.py:Metric") == "cached"


def test_seeds_with_different_dependencies_are_not_averaged(workspace):
    workspace(f"{RUN} --seeds 2")
    workspace.write_text("plugin/weights.txt", "edited")
    workspace(RUN.replace("--out out", "--out edited"))
    workspace("report out edited --out merged")
    assert len({row["model"] for row in workspace.read_results("merged")}) == 2
    (record,) = workspace.path.glob("edited/records/*")
    shutil.copy(record, workspace.path / "out/records")  # as after an interrupted run
    workspace("report out")
    assert len({row["seed"] for row in workspace.read_results()}) == 1
    assert "Omitted: 1 trial" in workspace.read_text("out/report.md")

"""Earlier runs in a directory, display names, and `run --reference`."""

import json
import shutil
from pathlib import Path

import pytest
from synthetic_runs import SyntheticModel, write_run

import latentbench
from latentbench.registry.display_names import (
    assign_display_names,
    find_matching_names,
    normalize_name,
)
from latentbench.report.loader import load_results
from latentbench.storage.run_directory import RunDirectory
from latentbench.utils.atomic_files import read_directory

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
TOY = "-d data.py:ToyDataset --seeds 1"


def list_rows(cli, directory="out"):
    return list(dict.fromkeys((r["dataset"], r["model"]) for r in cli.read_results(directory)))


def write_csv(cli, name, row_count=40):
    rows = (f"{['wave boat', 'cloud bird'][n % 2]} {'x' * n}y,{n % 2}\n" for n in range(row_count))
    cli.write_text(name, "text,label\n" + "".join(rows))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("/home/me/data.csv[text=a/b]", "data.csv[text=a/b]"),
        ("clients/acme/", "acme"),
        (
            "~/m.py:M[path=/x/v.npy,paths=[./a/b,'../c/d, e']]",
            "m.py:M[path=v.npy,paths=[b,'d, e']]",
        ),
        ("a [1]/d [2].csv[unlabelled=/x/u.csv[text=t]]", "d [2].csv[unlabelled=u.csv[text=t]]"),
        ("m[model=owner/name,url=http://host/v1]", "m[model=owner/name,url=http://host/v1]"),
        ("m[model=fixtures/format-1,api_key=sk/123]", "m[model=format-1,api_key=***]"),
    ],
)
def test_name_has_no_directories_or_secrets(spec, expected):
    assert normalize_name(spec, FORMAT_1.parents[1]) == expected


def test_names_keep_shortest_distinguishing_suffix():
    specs = ["/p/a/x/d.csv", "/p/b/x/d.csv", "/p/y/d.csv", "/p/m.py:M[v=/a/v]", "/p/m.py:M[v=/b/v]"]
    names = assign_display_names(specs)
    expected = ["a/x/d.csv", "b/x/d.csv", "y/d.csv", "m.py:M[v=a/v]", "m.py:M[v=b/v]"]
    assert [names[spec] for spec in specs] == expected
    assert [find_matching_names(spec, expected) for spec in specs] == [[n] for n in expected]
    assert find_matching_names("d.csv", expected) == expected[:3]


def test_shared_files_contain_no_directory_names(cli):
    write_csv(cli, "acme/tickets.csv")
    cli.write_text(
        "acme/suite.toml", 'metrics = ["probe"]\nmodels = ["../models.py:LetterCountEncoder"]'
    )
    shutil.copy(cli.path / "models.py", cli.path / "acme/own.py")
    options = "--seeds 1 --folds 1 --out out"
    data = f"{cli.path}/acme/tickets.csv[unlabelled=acme/tickets.csv]"
    cli(f"run acme/suite.toml -m acme/own.py:LetterCountEncoder -d {data} {options}")
    cli("report out --out shared")
    files = read_directory(cli.path / "shared")
    assert [name for name, content in files.items() if b"acme" in name.encode() + content] == []
    assert {model for _, model in list_rows(cli)} == {
        "models.py:LetterCountEncoder",
        "own.py:LetterCountEncoder",
    }


def test_embed_accepts_spelling_with_directories(cli):
    for name, row_count in (("a", 40), ("b", 44)):
        write_csv(cli, f"x/{name}/d.csv", row_count)
    cli.write_text("suite.toml", 'metrics = ["retrieval"]\nfolds = 1\nmodels = ["tfidf"]')
    cli("run suite.toml -d x/a/d.csv -d x/b/d.csv --out out")
    assert list_rows(cli) == [("a/d.csv", "tfidf"), ("b/d.csv", "tfidf")]
    cli(f"embed out -m tfidf -d {cli.path}/x/b/d.csv x/a/d.csv")
    assert "several datasets" in cli("embed out -m tfidf -d d.csv x/a/d.csv", exit_code=2).stderr


def test_second_run_keeps_earlier_rows(cli):
    write_csv(cli, "d.csv")
    cli("run -m tfidf -m random -d d.csv --seeds 1 --folds 1 --out out")
    write_csv(cli, "d.csv", 44)
    stdout = cli("run -m tfidf -d d.csv --folds 1 --out out").stdout
    assert list_rows(cli) == [("d.csv", "tfidf")]
    assert "earlier commands: tfidf (earlier) and random on d.csv" in " ".join(stdout.split())
    assert "omits rows of earlier commands" in cli.read_text("out/report.md")
    assert len(json.loads(cli("show out --json").stdout)["trials"]) == 3
    assert "omits" not in cli("report out --all").stdout
    earlier = [("d.csv (earlier)", model) for model in ("tfidf", "random")]
    assert list_rows(cli) == [("d.csv", "tfidf"), *earlier]


def test_repeated_run_does_not_grow_manifest(tmp_path):
    directory = write_run(tmp_path, [SyntheticModel("a", 0.7)])
    directory.add_run(manifest := directory.load_manifest())
    assert directory.load_manifest() == manifest


def test_run_into_format_1_directory_keeps_listed_and_unlisted_rows(cli):
    shutil.copytree(FORMAT_1, cli.path / "out")
    manifest = json.loads(cli.read_text("out/run.json"))
    expected = {(entry["dataset"], entry["model"]) for entry in manifest["listings"]}
    del manifest["listings"][:2]
    manifest["listings"][0]["model"] = "/home/me/m.py:M"
    cli.write_text("out/run.json", json.dumps(manifest))
    cli(f"run -m random {TOY} --out out")
    results = load_results([RunDirectory(cli.path / "out")], include_earlier=True)
    expected ^= {("toy", "ae-ebgan"), ("toy", "m.py:M"), ("data.py:ToyDataset", "random")}
    assert {(e.entry.dataset, e.model) for e in results.experiments} == expected


def test_report_into_other_run_keeps_its_rows(cli):
    for name in "abc":
        write_run(cli.path / name, [SyntheticModel(name, 0.7)])
    cli("report a --out b")
    assert list_rows(cli, "b") == [("toy", "b"), ("toy", "a")]
    cli("report a --out out")
    assert "earlier commands: a on toy" in cli("report c --out out").stdout
    assert list_rows(cli) == [("toy", "c")]


@pytest.fixture(scope="module")
def reference_run(shared_cli):
    write_csv(shared_cli, "d.csv")
    suite = 'metrics = ["probe[c=1]"]\nseeds = 2\nfolds = 2\nrank_by = "probe_accuracy"'
    shared_cli.write_text("suite.toml", suite)
    shared_cli("run suite.toml -m tfidf -d d.csv --out published")
    return shared_cli


def test_reference_supplies_settings_and_rows(reference_run):
    cli, before = reference_run, read_directory(reference_run.path / "published")
    cli.write_text("renamed.csv", cli.read_text("d.csv"))
    stderr = cli("run -m random -d renamed.csv --reference published --out out").stderr
    assert (stderr.count("trained random"), "tfidf" in stderr) == (2, False)
    assert read_directory(cli.path / "published") == before
    results = load_results([RunDirectory(cli.path / "out")])
    assert [(e.entry.dataset, e.model) for e in results.experiments] == list_rows(cli)
    assert list_rows(cli) == [("d.csv", "random"), ("d.csv", "tfidf")]
    assert results.experiments[0].entry.primary_scores[0] == "probe_accuracy"
    assert (results.manifest.notes, results.omitted) == ([], [])


def test_reference_supplies_registered_dataset_in_python(cli, tmp_path):
    cli.write_text(
        "suite.toml",
        'metrics = ["retrieval"]\ndatasets = [{name = "s", dataset = "polarity-short"}]',
    )
    cli("run suite.toml -m tfidf --seeds 1 --out published")
    frame = latentbench.run(models="random", reference=tmp_path / "published", out=tmp_path / "out")
    rows = frame[frame.metric == "precision@0.0001"]
    assert rows[["dataset", "model", "rank"]].values.tolist() == [
        ["s", "tfidf", 1],
        ["s", "random", 2],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m random --reference published", "d.csv is not a registered dataset. Pass it with -d"),
        ("-d d.csv --reference published", "needs a model"),
        ("-m random -d other.csv --reference published", "The checksum of other.csv differs"),
        ("-m random -d d.csv --reference outdated", "other versions of the metrics probe[c=1]"),
        ("-m random -d d.csv --reference published --out published", "outside the reference"),
        (f"-m random --reference {FORMAT_1}", "has format 1"),
    ],
)
def test_incompatible_reference_is_rejected(reference_run, arguments, message):
    cli = reference_run
    write_csv(cli, "other.csv", 44)
    shutil.copytree(cli.path / "published", cli.path / "outdated", dirs_exist_ok=True)
    text = cli.read_text("outdated/run.json")
    fingerprint = json.loads(text)["experiments"][0]["metrics"][0]
    cli.write_text("outdated/run.json", text.replace(fingerprint, "0" * 16))
    assert message in cli(f"run {arguments}", exit_code=2).stderr

"""The manual's examples and links."""

import csv
import re
import shlex
from pathlib import Path
from random import Random

import numpy as np
import pytest
from install import install_package

ROOT = Path(__file__).parents[1]
TOPIC_WORDS = {
    "billing": "invoice refund charge card payment price",
    "shipping": "parcel delivery courier address tracking box",
    "login": "password account email code reset profile",
}


def find_code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_doc_examples(cli, page):
    """Write the page's named code blocks to files, run its commands, and return their stdout."""
    for source in find_code_blocks(page, "(?:python|toml)"):
        if match := re.match(r"# (\S+\.\w+)\n", source):
            cli.write_text(match[1], source)
    stdout = ""
    for line in "".join(find_code_blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "pip":
            install_package(cli, cli.path / arguments[-1])
        else:
            stdout += cli(arguments).stdout
    return stdout


@pytest.fixture
def tickets(cli):
    rng = Random(0)
    rows = [
        [f"{label}-{index}", "my {} and the {} have a problem with the {}".format(*words), label]
        for label, topic in TOPIC_WORDS.items()
        for index in range(40)
        for words in [rng.sample(topic.split(), 3)]
    ]
    for name, content in [("tickets.csv", rows), ("new.csv", [row[:2] for row in rows[:7]])]:
        with (cli.path / name).open("w", newline="") as file:
            csv.writer(file).writerows([["id", "Body", "Queue"][: len(content[0])], *content])


def test_deployment_examples_run(cli, tickets):
    cli.uses_brief_parameters = True
    run_doc_examples(cli, "deployment.md")
    predictions = list(csv.DictReader(cli.read_text("predictions.csv").splitlines()))
    assert [row["label"] for row in predictions] == ["billing"] * 7
    assert cli.run_python("\n".join(find_code_blocks("deployment.md", "python"))).splitlines() == [
        "['billing', 'shipping', 'login']",
        "{'textencoder__dimensions': 8}",
    ]


def test_own_model_examples_run(cli):
    stdout = run_doc_examples(cli, "own-model.md")
    assert all(word in stdout for word in ("characters.py", "passed", "mine", "validation"))


@pytest.mark.figures
def test_own_data_examples_run(cli, tickets):
    cli.uses_brief_parameters = True
    assert "contrastive" in run_doc_examples(cli, "own-data.md")
    assert len(np.load(cli.path / "vectors.npy")) == 7


def test_plugin_reference_examples_run(cli):
    stdout = run_doc_examples(cli, "plugins.md")
    assert "Moods" in stdout
    assert "dimensions" in stdout


def test_python_api_example_runs(cli, tickets):
    stdout = cli.run_python(*find_code_blocks("python.md", "python"))
    assert "macro_f_measure" in stdout
    assert stdout.endswith("(1, 10)\n")


def test_tasks_example_runs(cli):
    assert "ndcg_at_10" in cli.run_python(*find_code_blocks("tasks.md", "python"))


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda path: path.name
)
def test_relative_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]

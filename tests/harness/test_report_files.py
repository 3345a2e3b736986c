"""The output formats of a report, and the caching of its files."""

import csv
import io
import re
import shutil
import subprocess
import warnings
from collections import Counter
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from synthetic_runs import SyntheticModel, write_run

from latentbench import Score, ScoreInfo
from latentbench.report.figures.palette import assign_styles
from latentbench.report.formats.terminal import print_report
from latentbench.report.formatting import wrap_name
from latentbench.report.leaderboard import build_leaderboards
from latentbench.report.loader import load_results
from latentbench.report.tables.scores import build_summary_table
from latentbench.report.writer import write_report
from latentbench.storage.schema import Claim, PublishedScore, SearchResult

pytestmark = pytest.mark.figures

SCRIPT = "</td><script>alert(1)</script><img src=x onerror=alert(1)>"
MARKUP_NAMES = [
    SCRIPT,
    r"_a \input{absent} $x^2$ & 50% #1 ~ {",
    "[red]*a*|`b`\x1b[31m\n\u202e",
    "模型 模型 café 😀",
    "long-" * 60,
]
LABELS = (*MARKUP_NAMES, *(f"标签{n}" for n in range(95)))


def render_terminal(directory, width):
    file = io.StringIO()
    print_report(load_results([directory]), Console(file=file, width=width))
    return file.getvalue()


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    """A report of 25 models and 100 labels, whose names contain markup of every format."""
    search = [
        SearchResult({"rate": r}, v, r == 1) for r, v in ((1, 0.61), (2, 0.5), (SCRIPT, None))
    ]
    plugin_scores = {name: Score(1234.5, note=name) for name in MARKUP_NAMES}
    models = [
        *(SyntheticModel(name, 0.5, 0.8, seeds=2, scores=plugin_scores) for name in MARKUP_NAMES),
        *(
            SyntheticModel(f"model {n}", 0.1 + n / 40, seeds=1, fit_seconds=2**n / 99)
            for n in range(17)
        ),
        SyntheticModel("searched", 0.4, seeds=1, processor="Other CPU", entry={"search": search}),
        SyntheticModel("broken", status="error", seeds=1),
        SyntheticModel("absent", seeds=0, entry={"install_command": "pip install '.[extra]'"}),
    ]
    name = "../" + MARKUP_NAMES[1]
    directory = write_run(
        tmp_path_factory.mktemp("large_report"),
        models,
        dataset=name,
        labels=LABELS,
        has_plot_data=True,
        command=f"latentbench run -m '{SCRIPT}'",
        claims=[Claim(SCRIPT, SCRIPT, name, "f_measure", *MARKUP_NAMES[:2])],
        published_scores=[
            PublishedScore(MARKUP_NAMES[1], name, SCRIPT, "paper_f_measure@0.2", 0.3)
        ],
    )
    with warnings.catch_warnings(action="error", category=UserWarning):
        write_report(load_results([directory]), directory)
    return directory


@pytest.fixture(scope="module")
def report_page(large_report):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        events = []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(str(event)))
        page.on("request", lambda request: events.append(request.url))
        page.goto((large_report.path / "report.html").as_uri())
        yield page, events


def test_page_loads_without_requests_or_errors(report_page, large_report):
    page, events = report_page
    assert events == [(large_report.path / "report.html").as_uri()]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(list(large_report.path.glob("figures/*.svg"))) == 9
    assert all(widths)
    assert page.locator("script").count() == 1
    assert page.locator("h2").first.inner_text() == "Conclusions"
    text = page.locator("main").inner_text()
    for expected in (
        SCRIPT,
        "not installed",
        "pip install '.[extra]'",
        "synthetic failure",
        "selected",
    ):
        assert expected in text


def test_page_sorts_by_value_and_restores_order(report_page):
    table = report_page[0].locator("h3:text-is('Summary') + div table")
    header, cells = (
        table.get_by_role("button", name="Retrieval macro F"),
        table.locator("tbody td:nth-child(4)"),
    )
    original = cells.all_inner_texts()
    for descending in (False, True):
        header.click()
        *scored, failed = cells.all_inner_texts()
        values = [float(text.split()[0]) for text in scored]
        assert values == sorted(values, reverse=descending)
        assert failed == "–"
    header.click()
    assert cells.all_inner_texts() == original


def test_page_fits_phone_viewport(report_page):
    report_page[0].set_viewport_size({"width": 375, "height": 700})
    assert report_page[0].evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_compiles_without_oversized_floats(large_report, tmp_path):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
    shutil.copy(large_report.path / "tables.tex", tmp_path)
    process = subprocess.run([*command, "tables.tex"], cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stdout[-2000:]
    assert b"Float too large" not in process.stdout


def test_markdown_renders_names_as_text(large_report):
    source = (large_report.path / "report.md").read_text(encoding="utf-8")
    blocks = MarkdownIt().enable("table").parse(source)
    tokens = [token for block in blocks for token in block.children or [block]]
    assert {"html_inline", "html_block", "link_open", "code_inline"}.isdisjoint(
        t.type for t in tokens
    )
    assert {f"{SCRIPT}†", f"{MARKUP_NAMES[1]}†"} <= {token.content for token in tokens}
    linked = {large_report.path / token.attrs["src"] for token in tokens if token.type == "image"}
    assert linked == set(large_report.path.glob("figures/*.svg"))


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        ([SyntheticModel("a", status="error")], "Failed, and not ranked"),
        ([SyntheticModel("a")], "No metric applies"),
        (
            [SyntheticModel(n, seeds=1, scores={"length": Score(len(n))}) for n in ("a", "bb")],
            "cannot be tested",
        ),
        ([SyntheticModel("copy", conformance=1, copy_rate=1)], "Flagged, and not ranked"),
    ],
)
def test_run_without_ranks_has_report(tmp_path, models, expected):
    directory = write_run(tmp_path, models)
    assert expected in render_terminal(directory, width=1000)
    assert expected in write_report(load_results([directory]), directory).read_text(
        encoding="utf-8"
    )


def test_figures_contain_literal_names_and_model_colors(large_report):
    color = assign_styles([*MARKUP_NAMES])[MARKUP_NAMES[3]].color
    for kind in ("overview", "retrieval", "temperature", "training"):
        (file,) = large_report.path.glob(f"figures/*{kind}.svg")
        text = " ".join(ElementTree.parse(file).getroot().itertext())
        assert MARKUP_NAMES[3] in text
        assert r"_a \input{absent} $x^2$" in text
        assert color in file.read_text(encoding="utf-8")
    assert len({(style.color, style.marker) for style in assign_styles(range(60)).values()}) == 60


def test_terminal_splits_wide_table_without_wrapping_or_cropping_scores(tmp_path):
    names = [f"score_with_a_long_name_{index}" for index in range(8)]
    scores = {name: Score.mean([index, index + 0.5] * 50) for index, name in enumerate(names)}
    directory = write_run(tmp_path, [SyntheticModel("long-model-name", 0.7, scores=scores)])
    lines = render_terminal(directory, width=100).splitlines()
    rows = " ".join(line for line in lines if line.startswith("long-model-name "))
    for index, name in enumerate(names):
        assert any(line.split()[:1] == ["Model"] and name in line.split() for line in lines)
        assert f"{index}.250 ±.050" in rows


def test_terminal_keeps_every_cell_of_large_report(large_report):
    text = render_terminal(large_report, width=100)
    summary = build_summary_table(build_leaderboards(load_results([large_report]))[0])
    rows = [row for row in summary.rows if row[0].text.startswith("model ")]
    assert len(rows) == 17
    for name, *cells in rows:
        lines = [line for line in text.splitlines() if line.startswith(f"{name.text} ")]
        tokens = [token for token in " ".join(lines).split() if not token.startswith("±")]
        assert Counter(cell.text for cell in cells) <= Counter(tokens)
    assert "absent  not installed" in text
    assert {"\x1b", "\u202e"}.isdisjoint(text)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["results.csv", "summary.csv", "comparisons.csv"])
def test_csv_has_no_control_characters(large_report, name):
    fields = "".join(field for row in read_csv(large_report.path / name) for field in row.values())
    assert "[red]*a*" in fields
    assert {"\x1b", "\n", "\u202e"}.isdisjoint(fields)


def test_figures_have_pdfs_and_tables_have_unique_labels(large_report):
    for path in large_report.path.glob("figures/*.svg"):
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    source = (large_report.path / "tables.tex").read_text(encoding="utf-8")
    labels = re.findall(r"\\label\{(tab:[a-z0-9:-]+)\}", source)
    assert len(set(labels)) == source.count(r"\begin{table}") > 0


def test_report_has_confusions_and_tuning_note(large_report):
    markdown = (large_report.path / "report.md").read_text(encoding="utf-8")
    assert "### Most confused labels of" in markdown
    assert "**Tuned on validation labels:** searched (for the validation score)" in markdown


def test_summary_and_comparisons_have_fixed_columns_and_bounded_intervals(tmp_path):
    def make_model(name, errors):
        scores = {"error": Score.mean(errors, higher_is_better=False)}
        return SyntheticModel(name, scores=scores, score_info={"error": ScoreInfo("error", (0, 1))})

    directory = write_run(tmp_path, [make_model("b", [1, 1, 0]), make_model("a", [0, 0, 0.3])])
    write_report(load_results([directory]), directory)
    score, cost, *_ = read_csv(tmp_path / "summary.csv")
    assert " ".join(score) == "dataset model metric mean low high rank seeds status is_primary"
    assert [score[k] for k in ("model", "low", "rank", "is_primary")] == ["a", "0.0", "1", "true"]
    assert [cost[key] for key in ("metric", "rank", "is_primary")] == ["fit_seconds", "", "false"]
    (pair,) = read_csv(tmp_path / "comparisons.csv")
    assert " ".join(pair) == "dataset metric model_a model_b difference low high p_value"
    assert (pair["model_a"], pair["model_b"], float(pair["low"])) == ("a", "b", -1)
    assert float(pair["difference"]) == pytest.approx(0.1 - 2 / 3)
    assert "0.667 −0.667/+0.333" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_legend_explains_only_what_is_shown(tmp_path):
    text = render_terminal(write_run(tmp_path, [SyntheticModel("a", 0.7)]), width=1000)
    assert "Retrieval F is" in text
    assert [word for word in ("flagged", "Bold", "Pretrained", "Generation") if word in text] == []


def test_names_wrap_only_between_words():
    expected = ["sentence-", "transformer", "[model=all_MiniLM]"]
    assert wrap_name("sentence-transformer[model=all_MiniLM]", 13) == expected
    assert wrap_name("score_with_a_very_long_name", 13) == ["score_with_a_", "very_long_", "name"]
    assert wrap_name("LetterCountEncoder", 10) == ["LetterCountEncoder"]


def test_report_is_rewritten_only_after_change(tmp_path):
    directory = write_run(tmp_path, [SyntheticModel("a", 0.7)])
    page = write_report(load_results([directory]), directory)
    inode, figure = page.stat().st_ino, tmp_path / "figures/overview.svg"
    original = figure.read_bytes()
    assert write_report(load_results([directory]), directory).stat().st_ino == inode
    figure.write_text("corrupt")
    write_report(load_results([directory]), directory)
    assert figure.read_bytes() == original
    write_run(tmp_path, [SyntheticModel("added-model", 0.6)])
    assert "added-model" in write_report(load_results([directory]), directory).read_text(
        encoding="utf-8"
    )


def test_only_unmodified_stale_figures_are_deleted(tmp_path):
    directory = write_run(tmp_path, [SyntheticModel("a", 0.7, seeds=1)], has_plot_data=True)
    write_report(load_results([directory]), directory)
    for name in ("custom.svg", "toy_maps.svg"):
        (tmp_path / "figures" / name).write_text("user content")
    (tmp_path / "run.json").unlink()
    write_report(load_results([write_run(tmp_path, [SyntheticModel("b", 0.7)])]), directory)
    remaining = {file.name for file in tmp_path.glob("figures/*")}
    assert remaining == {"overview.svg", "overview.pdf", "custom.svg", "toy_maps.svg"}

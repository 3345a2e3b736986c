"""Ranks, conclusions and regression checks of records with known true scores."""

from dataclasses import replace
from pathlib import Path

import pytest
from synthetic_runs import SyntheticModel, summarize_data, write_run

from latentbench import Score, ScoreInfo
from latentbench.report import notes
from latentbench.report.conclusions import build_conclusions, list_chance_alerts
from latentbench.report.leaderboard import build_leaderboards
from latentbench.report.loader import load_results
from latentbench.report.regression_check import check_regressions
from latentbench.report.summary import iter_summaries
from latentbench.report.tables import published, recommendations, scores
from latentbench.report.writer import write_report
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import Claim, PublishedScore
from latentbench_models.transformer_judge import TransformerJudge

EDITED = {"source_fingerprint": "1"}


def load_leaderboard(*directories):
    return build_leaderboards(load_results(directories))[0]


def get_conclusions(*directories):
    return " ".join(map(str, build_conclusions(load_leaderboard(*directories))))


def get_ranks(directory, score_name):
    summaries = iter_summaries([load_leaderboard(directory)])
    return {summary.model: summary.rank for summary in summaries if summary.metric == score_name}


def make_plugin_model(name, error, *, sparsity=0.1, **fields):
    """Return a model with only a plugin's scores, for which lower is better."""
    items = [error - 0.1, error + 0.1] * 50
    plugin_scores = {
        "sparsity": Score.mean([sparsity - 0.05, sparsity + 0.05] * 50, higher_is_better=False),
        "error": Score.mean(items, higher_is_better=False),
        "error[short]": Score.mean(items[:50], higher_is_better=False),
    }
    score_info = {
        "error": ScoreInfo(
            "error rate", (0, 1), 0.5, description="Errors per pair.", table="Pairs"
        ),
        "sparsity": ScoreInfo("sparsity", is_monitored=True, degeneracy_flag=("empty", 0.9)),
    }
    entry = {"primary_scores": ["error"]}
    return SyntheticModel(name, scores=plugin_scores, score_info=score_info, entry=entry, **fields)


def test_all_models_share_one_ranking_and_each_group_has_best_model(tmp_path):
    models = [
        SyntheticModel("tied", 0.7, fit_seconds=1),
        SyntheticModel("best", 0.705, seed_deviation=0.004),
        SyntheticModel("tfidf", 0.6, seeds=1, fit_seconds=0.1, config={"deterministic": True}),
        SyntheticModel("random", 0.5, fit_seconds=0.1),
        SyntheticModel("supervised", 0.9, config={"uses_labels": True}),
        SyntheticModel("bert", 0.8, config={"pretrained": True}),
        SyntheticModel("failing", status="crashed"),
    ]
    directory = write_run(tmp_path, models)
    expected = {"supervised": 1, "bert": 2, "best": 3, "tied": 3, "tfidf": 5, "random": 6}
    assert get_ranks(directory, "macro_f_measure") == expected
    assert set(get_ranks(directory, "fit_seconds").values()) == {None}
    conclusions = get_conclusions(directory)
    for sentence in (
        "The best model is supervised,",
        "It is significantly better than every other.",
        "from scratch with labels, supervised (0.90",
        "pretrained, bert (0.",
        "from scratch without labels, best (0.70",
        "Better than tfidf: supervised, bert, best and tied. Worse than tfidf: random.",
        "Not shown to beat chance (0.500): random.",
        "Failed, and not ranked: failing.",
    ):
        assert sentence in conclusions
    assert "one seed" not in conclusions


def test_recommendations_differ_by_purpose(tmp_path):
    def make_model(name, f_measure, f1, **fields):
        scores = {"f1": Score.mean([f1 - 0.1, f1 + 0.1] * 50)}
        score_info = {"f1": ScoreInfo("F1", (0, 1), 0.5, purpose="Classification")}
        return SyntheticModel(name, f_measure, scores=scores, score_info=score_info, **fields)

    config = {"pretrained": True, "parameters": {"model": "owner/tiny-v2"}}
    models = [make_model("a", 0.8, 0.88, fit_seconds=1), make_model("b", 0.6, 0.9, config=config)]
    directory = write_run(tmp_path, models)
    table = recommendations.build_recommendation_table(load_leaderboard(directory))
    assert [[row[i].text for i in (0, 1, 3, 4)] for row in table.rows] == [
        ["Finding similar texts", "a", "none", "a"],
        ["Classification", "b", "none", "a"],
    ]
    assert table.rows[1][1].detail == "tiny-v2"
    expected = "disagree on the best model: a for finding similar texts; b for classification. No "
    assert expected + "model is best or tied for all" in get_conclusions(directory)


def test_report_opens_with_alert_if_nothing_beats_chance(tmp_path):
    info = ScoreInfo("V", purpose="Clustering")
    model = SyntheticModel("a", 0.5, scores={"v": Score(0.1)}, score_info={"v": info})
    directory = write_run(tmp_path, [model, SyntheticModel("b", 0.4)])
    write_report(load_results([directory]), directory)
    markdown = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "## Conclusions\n\n- **No model beats chance on toy.**" in markdown
    assert "Worse than chance (0.500): b." in markdown
    assert "The best model" not in markdown
    assert "Clustering" not in markdown
    assert not list_chance_alerts(load_leaderboard(write_run(tmp_path, [SyntheticModel("c", 0.7)])))


def test_cheapest_model_follows_cpu_time_and_not_wall_time(tmp_path):
    models = [
        SyntheticModel(
            name, 0.7, fit_seconds=wall, costs={"fit_cpu_seconds": 1, "encode_cpu_ms": ms}
        )
        for name, wall, ms in (("idle", 2, 1), ("loaded", 50, 0.5))
    ]
    expected = "The cheapest good choice is loaded: it takes 2.5 s of CPU time"
    assert expected in get_conclusions(write_run(tmp_path, models))


def test_negligible_saving_does_not_select_worse_model(tmp_path):
    models = [SyntheticModel("best", 0.7, fit_seconds=11), SyntheticModel("worse", 0.69)]
    assert "The cheapest good choice is best" in get_conclusions(write_run(tmp_path, models))


def test_several_datasets_share_one_table(tmp_path):
    write_run(tmp_path, [SyntheticModel("a", 0.7), SyntheticModel("b", 0.6)])
    directory = write_run(tmp_path, [SyntheticModel("b", 0.8)], dataset="other")
    table = recommendations.build_dataset_matrix(build_leaderboards(load_results([directory])))
    assert [header.title for header in table.headers] == ["Model", "toy", "other"]
    values = [[cell.value and round(cell.value, 1) for cell in row[1:]] for row in table.rows[:2]]
    assert values == [[0.7, None], [0.6, 0.8]]


def test_plugin_score_may_have_name_of_cost(tmp_path):
    model = SyntheticModel("a", 0.7, scores={"dimensions": Score(3)}, costs={"dimensions": 50})
    leaderboard = load_leaderboard(write_run(tmp_path, [model]))
    *_, other = scores.build_score_tables(leaderboard, "vectors")
    costs = scores.build_cost_table(leaderboard)
    assert (other.headers[1].title, other.rows[0][1].value) == ("dimensions", 3)
    assert (costs.headers[-1].title, costs.rows[0][-1].value) == ("Dimensions", 50)


def test_model_tied_with_best_is_good_choice(tmp_path):
    fast = SyntheticModel("fast", 0.63, fit_seconds=0.1, seed_deviation=0.03)
    directory = write_run(
        tmp_path, [SyntheticModel("slow", 0.7), fast, SyntheticModel("random", 0.5)]
    )
    assert load_leaderboard(directory).primary[0].estimates["fast"].value < 0.5 + 0.9 * 0.2
    assert "It ties with fast (0.6" in get_conclusions(directory)
    assert "The cheapest good choice is fast" in get_conclusions(directory)


def test_conclusions_warn_about_single_seed(tmp_path):
    directory = write_run(tmp_path, [SyntheticModel("a", 0.7), SyntheticModel("b", 0.6, seeds=1)])
    assert "There is only one seed of b: intervals and tests exclude" in get_conclusions(directory)


def test_flagged_generator_is_unranked_and_transformer_judge_is_reported(tmp_path):
    name = "transformer_conformance"
    info = TransformerJudge().describe_scores(summarize_data("toy", ("sea", "sky"), 1000))[name]
    judged = {
        "scores": {name: Score.mean([0, 1] * 50, paired=False, note="By BERT.")},
        "score_info": {name: replace(info, output="samples")},
    }
    models = [
        SyntheticModel("copy", conformance=0.99, copy_rate=1),
        SyntheticModel("good", conformance=0.9, **judged),
        SyntheticModel("poor", conformance=0.6, **judged),
    ]
    directory = write_run(tmp_path, models)
    assert get_ranks(directory, "conformance") == {"good": 1, "poor": 2, "copy": None}
    assert "The best generator is good," in get_conclusions(directory)
    assert "Its conformance (transformer judge) is 0.500" in get_conclusions(directory)
    (table,) = scores.build_score_tables(load_leaderboard(directory), "samples")
    assert [header.subtitle for header in table.headers[2:4]] == ["mean", "transformer"]
    assert table.notes.count("By BERT.") == 1


@pytest.mark.parametrize(("mean", "answer"), [(0.5, "Yes: the gain is 0.5"), (0.0, "No, not sig")])
def test_question_of_a_score_is_answered_without_flagged_models(tmp_path, mean, answer):
    def create_model(name, gain, **parameters):
        info = ScoreInfo("gain", chance=0, question="Does it help?", output="samples")
        gains = {"gain": Score.mean([gain - 0.1, gain + 0.1] * 50)}
        return SyntheticModel(name, scores=gains, score_info={"gain": info}, **parameters)

    models = [
        create_model("copy", 0.9, conformance=0.99, copy_rate=1),
        create_model("good", mean, conformance=0.9),
    ]
    assert f"Does it help? {answer}" in get_conclusions(write_run(tmp_path, models))


def test_plugin_scores_on_unlabelled_data_get_columns_ranks_chance_and_flags(tmp_path):
    models = [
        make_plugin_model("random", 0.5, fit_seconds=0.1),
        make_plugin_model("fast", 0.22, fit_seconds=1),
        make_plugin_model("best", 0.2),
        make_plugin_model("degenerate", 0.1, sparsity=0.95),
    ]
    directory = write_run(tmp_path, models, labels=())
    assert get_ranks(directory, "error") == {"best": 1, "fast": 2, "random": 3, "degenerate": None}
    table, other = scores.build_score_tables(load_leaderboard(directory), "vectors")
    assert (table.title, other.title) == ("Pairs", "Other metrics")
    assert [header.title for header in table.headers] == ["Model", "Rank", "error rate", "Flags"]
    assert [[cell.text for cell in row] for row in table.rows] == [
        ["best", "1", "0.200", ""],
        ["fast", "2", "0.220", ""],
        ["random", "3", "0.500", ""],
        ["degenerate", "!", "0.100", "empty"],
        ["(chance)", "", "0.500", ""],
    ]
    page = write_report(load_results([directory]), directory).read_text(encoding="utf-8")
    for expected in (
        "Not shown to beat chance (0.500): random.",
        "The cheapest good choice is fast",
        "Per-label error rate",
        "Errors per pair.",
        "1,000 test texts; 3 seeds",
    ):
        assert expected in page


def test_regression_check_tests_monitored_plugin_score(tmp_path):
    baseline = write_run(tmp_path / "baseline", [make_plugin_model("m", 0.2)])
    current = write_run(tmp_path / "current", [make_plugin_model("m", 0.2, sparsity=0.3)])
    (regression,) = check_regressions(load_results([current]), load_results([baseline])).regressions
    assert "is worse: sparsity went from 0.100 to 0.300" in regression


def test_format_1_records_get_score_metadata():
    leaderboard = load_leaderboard(RunDirectory(Path(__file__).parents[1] / "fixtures/format-1"))
    infos = leaderboard.score_info
    assert [ranking.info.chance for ranking in leaderboard.primary] == [0.5, 0.5]
    assert {info.table for info in infos.values()} == {
        None,
        "Generation",
        "Overlap",
        "Precision",
        "Probe and clustering",
    }
    assert (infos["probe_accuracy"].output, infos["bleu_2"].output) == ("vectors", "samples")
    assert "copying" in leaderboard.get_ranking("conformance").flags["copy"]


def test_claims_are_evaluated_and_paper_f_measure_is_derived(tmp_path):
    pairs = [("high", "low"), ("low", "high"), ("tied", "high"), ("high", "unknown")]
    claims = [Claim("Paper", "It wins", "toy", "f_measure", *pair) for pair in pairs]
    published_scores = [PublishedScore("Paper", "toy", "high", "paper_f_measure@0.2", 0.3)]
    models = [SyntheticModel("high", 0.8), SyntheticModel("tied", 0.8), SyntheticModel("low", 0.6)]
    directory = write_run(tmp_path, models, claims=claims, published_scores=published_scores)
    manifest, leaderboards = (
        load_results([directory]).manifest,
        {"toy": load_leaderboard(directory)},
    )
    (block,) = published.build_claim_blocks(manifest.claims, leaderboards)
    outcomes = [line.summary.removesuffix(" on toy:") for line in block.lines]
    assert outcomes == ["Holds", "Reversed", "Not shown", "Not tested"]
    (table,) = published.build_published_tables(manifest.published_scores, leaderboards)
    assert table.rows[0][4].value == pytest.approx(2 * 0.8 * 0.2 / (0.8 + 0.2), abs=0.001)


def test_merge_lists_differences_and_compares_no_timings_across_hardware(tmp_path):
    small = SyntheticModel("m", 0.7, config={"parameters": {"size": 5}})
    large = replace(small, fit_seconds=1, processor="Other", config={"parameters": {"size": 9}})
    local, remote = write_run(tmp_path / "local", [small]), write_run(tmp_path / "remote", [large])
    subset = write_run(tmp_path / "subset", [SyntheticModel("m", 0.7)], test_size=500)
    model_warning, data_warning = notes.list_warnings(load_results([local, remote, subset]))
    assert "m (remote) differs from m in parameters (size 9 against 5)" in model_warning
    assert "toy (subset) is not the same data as toy" in data_warning
    assert "test examples 500 against 1000" in data_warning
    assert "No model is called cheapest" in get_conclusions(local, remote)
    assert "The cheapest" not in get_conclusions(local, remote)
    headers = scores.build_cost_table(load_leaderboard(local, remote)).headers
    assert [header.is_sortable for header in headers if header.title == "Fit"] == [False]


@pytest.mark.parametrize(
    ("changes", "test_size", "field", "message"),
    [
        ({"f_measure": 0.65}, 1000, "regressions", "is worse: retrieval macro F-measure"),
        ({"conformance": 0.6}, 1000, "regressions", "is worse: conformance"),
        ({"copy_rate": 1}, 1000, "regressions", "newly flagged as copying"),
        ({"status": "timeout"}, 1000, "regressions", "failed (timeout)"),
        ({}, 1000, "notes", "m on toy shows no significant change"),
        ({"f_measure": 0.8}, 1000, "notes", "is better: retrieval macro F-measure"),
        ({"name": "renamed"}, 1000, "notes", "m on toy is in the baseline, and missing"),
        ({"f_measure": 0.1}, 500, "unchecked_reasons", "the data differ"),
        ({"seeds": 0, "entry": {"install_command": "pip"}}, 1000, "unchecked_reasons", "installed"),
    ],
)
def test_regression_check_classifies_change(tmp_path, changes, test_size, field, message):
    model, unchanged = SyntheticModel("m", 0.7, 0.9), SyntheticModel("unchanged", 0.6)
    baseline = write_run(tmp_path / "baseline", [model, unchanged])
    changed = replace(model, config=EDITED, **changes)
    current = write_run(tmp_path / "current", [changed, unchanged], test_size=test_size)
    report = check_regressions(load_results([current]), load_results([baseline]))
    assert message in " ".join(getattr(report, field))
    assert bool(report.regressions) == (field == "regressions")
    assert bool(report.unchecked_reasons) == (field == "unchecked_reasons")


@pytest.mark.parametrize(
    ("name", "f_measure", "exit_code", "message"),
    [
        ("m", 0.7, 0, "No model is significantly worse"),
        ("m", 0.6, 1, "is worse"),
        ("other", 0.7, 2, "Nothing was checked"),
    ],
)
def test_baseline_option_sets_exit_code(cli, name, f_measure, exit_code, message):
    write_run(cli.path / "baseline", [SyntheticModel("m", 0.7)])
    write_run(cli.path / "current", [SyntheticModel(name, f_measure, config=EDITED)])
    process = cli("report current --baseline baseline", exit_code=exit_code)
    assert message in process.stdout + process.stderr
    assert (cli.path / "current/report.html").exists()


def test_unfinished_models_share_one_warning_per_dataset(tmp_path):
    write_run(tmp_path, [SyntheticModel("a", 0.7)])
    directory = write_run(
        tmp_path, [SyntheticModel(name, seeds=0) for name in "ab"], dataset="second"
    )
    expected = ["No result on second: a and b did not finish."]
    assert notes.list_warnings(load_results([directory])) == expected

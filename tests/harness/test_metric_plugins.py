"""A third-party metric's metadata, from `describe_scores` to the printed table."""

SUITE = """
seeds = 3
datasets = ["data.py:ToyDataset"]
models = ["random", "tfidf"]
metrics = ["metrics.py:NearestNeighborError"]
"""


def test_described_score_gets_column_rank_and_chance_level(cli):
    cli.write_text("suite.toml", SUITE)
    stdout = cli("run suite.toml --out out").stdout
    table = stdout.split("\n\n")[1]
    rows = {cells[0]: cells[1:] for cells in map(str.split, table.splitlines()) if cells}
    assert "1-NN error" in table
    assert rows["tfidf"][:3] == ["1", "0.000", "−.000/+.168"]  # 20 of 20 texts
    assert rows["random"][0] == "2"
    assert rows["(chance)"] == ["0.500"]

    (cli.path / "metrics.py").unlink()
    assert table in cli("report out").stdout, "the records must store the metadata"

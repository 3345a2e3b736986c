"""`latentbench.run` and `latentbench.load`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import latentbench

FRAME = pd.DataFrame(
    [
        {"Body": f"{words} {label}{index}", "Queue": label}
        for label, words in {"sea": "salt wave", "sky": "cloud moon"}.items()
        for index in range(40)
    ]
)

SCRIPT = """
import sys
import numpy as np
import latentbench
import sibling_module

WIDTH = int(sys.argv[1])

def get_letters():
    return sibling_module.LETTERS[:WIDTH]

class ScriptEncoder:
    def fit(self, data, context):
        print("fit", file=open("fits.log", "a"))

    def encode(self, texts):
        return np.array([[text.count(char) for char in get_letters()] for text in texts])

latentbench.run("data.py:ToyDataset", ScriptEncoder, seeds=1, out="out")
"""


def test_run_on_dataframe_returns_scores_and_load_returns_trained_model(tmp_path):
    models = {"counts": CountVectorizer(), "tfidf": "tfidf"}
    table = latentbench.run(FRAME, models, text="Body", label="Queue", seeds=1, out=tmp_path)
    precision = table[table.metric == "precision@0.0001"].set_index("model")["mean"]
    assert precision.to_dict() == {"counts": 1, "tfidf": 1}
    with latentbench.load(tmp_path, "tfidf") as model:
        assert model.encode(FRAME.Body).shape[0] == 80
        with pytest.raises(latentbench.UsageError, match="list of one or more strings"):
            model.encode("one text")


def test_run_retrains_redefined_class(tmp_path):
    def run_encoder(width):
        class ConstantEncoder:
            def fit(self, data, context):
                pass

            def encode(self, texts):
                return np.ones((len(texts), width))

        table = latentbench.run(FRAME, ConstantEncoder, seeds=1, out=tmp_path)
        return set(table.status), ConstantEncoder

    run_encoder(width=2)
    statuses, latest_class = run_encoder(width=3)
    assert statuses == {"ok"}
    assert latentbench.load(tmp_path, latest_class).encode(["a"]).shape == (1, 3)
    (status,), _ = run_encoder(width=0)
    assert status.startswith("error: ")


def test_run_caches_script_class_until_global_or_imported_module_changes(cli):
    cli.write_text("script.py", SCRIPT)

    def run_script(width):
        cli.run_python("import runpy; runpy.run_path('script.py', run_name='__main__')", str(width))
        return cli.count_fits()

    assert [run_script(20), run_script(20), run_script(21)] == [1, 1, 2]
    cli.write_text("sibling_module.py", cli.read_text("sibling_module.py").replace("abc", "cab"))
    assert run_script(21) == 3

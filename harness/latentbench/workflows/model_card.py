"""The model card of an exported model."""

import json
import mmap
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from latentbench.inference.model_directory import CLASSIFIER_FILE, CODE_DIRECTORY
from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.hooks import PROJECT
from latentbench.planning.models import ResolvedModel
from latentbench.registry.model_state import PICKLE_FILE
from latentbench.registry.source_fingerprint import is_builtin
from latentbench.report.formats.markdown import escape_markdown
from latentbench.report.leaderboard import Leaderboard, build_leaderboards
from latentbench.report.loader import load_results
from latentbench.storage.outputs import MODEL_DIRECTORY
from latentbench.storage.run_directory import RunDirectory
from latentbench.storage.schema import ModelManifest
from latentbench.tasks import get_task

CARD_FILE = "README.md"

_SEARCHED_TEXT_COUNT = 20
_MIN_SEARCHED_LENGTH = 20


def render_model_card(
    run_directory: RunDirectory,
    manifest: ModelManifest,
    model: ResolvedModel,
    corpus: Corpus,
    directory: Path,
    plugin_facts: Mapping[str, str],
) -> str:
    """Describe the export in `directory`, which was trained on `corpus`. It quotes no text.

    `plugin_facts` add entries to the card, or replace those with the same title.
    """
    leaderboard, experiment = next(
        (leaderboard, experiment)
        for leaderboard in build_leaderboards(load_results([run_directory], include_earlier=True))
        for experiment in leaderboard.experiments
        if manifest.config.id in experiment.entry.trials
    )
    config, task = manifest.config, get_task(corpus)
    parameters = ", ".join(f"{k}={value}" for k, value in config.parameters.items() if value != "")
    libraries = {PROJECT: version(PROJECT), **model.source.libraries}
    label_count = len(task.count_labels(corpus.train))
    facts = {
        "Model": config.model + (f" ({parameters})" if parameters else ""),
        "Pretrained model": next((t.resolved_model for t in experiment.trainings), None),
        "Revision": config.revision,
        "Data": f"{manifest.dataset}: {task.name}, {len(corpus.train):,} {task.unit}"
        + (f", {label_count:,} labels" if label_count else "")
        + f", language {corpus.language.capitalize()}",
        "Training": f"all labelled {task.unit}, seed {config.seed}, {config.precision}",
        "Versions": ", ".join(f"{name} {number}" for name, number in libraries.items()),
        "Training text": _describe_training_text(model, corpus, directory),
        "Code": _describe_code(directory),
        **plugin_facts,
    }
    method = "predict" if (directory / CLASSIFIER_FILE).exists() else "encode"
    call = (
        f'model.{method}(["A new text"])' if manifest.encodes else "model.generate(model.labels[0])"
    )
    return "\n".join(
        [
            f"# {escape_markdown(manifest.model)}\n",
            "```python\nimport latentbench\n",
            f'model = latentbench.load("{directory.name}")\n{call}\n```\n',
            *(f"- **{name}:** {escape_markdown(value)}" for name, value in facts.items() if value),
            "\n## Scores\n",
            "Held-out scores of the same configuration, trained without the test split.\n",
            "| Score | Mean | 95% interval |\n| --- | ---: | --- |",
            *_format_scores(leaderboard, experiment.model),
            "",
        ]
    )


def _format_scores(leaderboard: Leaderboard, model: str) -> list[str]:
    names = [name for name, info in leaderboard.score_info.items() if info.table or info.in_summary]
    rankings = dict.fromkeys([*leaderboard.primary, *map(leaderboard.get_ranking, names)])
    rows = []
    for ranking in (r for r in rankings if model in r.estimates and "[" not in r.name):
        estimate, format_value = ranking.estimates[model], ranking.formatter
        interval = " to ".join(
            format_value(x) for x in (estimate.low, estimate.high) if x is not None
        )
        title = escape_markdown(ranking.info.title)
        rows.append(f"| {title} | {format_value(estimate.value)} | {interval} |")
    return rows


def _describe_training_text(model: ResolvedModel, corpus: Corpus, directory: Path) -> str:
    task = get_task(corpus)
    texts = [*(t for example in corpus.train for t in task.get_texts(example)), *corpus.documents]
    sample = [text for text in texts if len(text) >= _MIN_SEARCHED_LENGTH][:_SEARCHED_TEXT_COUNT]
    if any(_contains_any(path, sample) for path in directory.rglob("*") if path.is_file()):
        return "the files CONTAIN training texts verbatim. Share them only as you would the data."
    if not is_builtin(model.spec.import_spec):
        return (
            "no whole text found, but the model is not built in, and its files may contain "
            "training texts in another encoding, or their features."
        )
    if model.pretrained and model.deterministic and not (model.uses_labels or model.uses_pairs):
        return (
            "none found. The encoder is pretrained and unchanged. A classifier has the label "
            "names, and weights that were fitted on the training vectors."
        )
    return (
        "no whole text found, but the files contain features of the training texts, such as their "
        "vocabulary or vectors. Share them only as you would the data."
    )


def _contains_any(path: Path, texts: list[str]) -> bool:
    if not path.stat().st_size:
        return False
    patterns = {
        form.encode(errors="ignore") for text in texts for form in (text, json.dumps(text)[1:-1])
    }
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(pattern) >= 0 for pattern in patterns)


def _describe_code(directory: Path) -> str:
    names = [
        n for n in (CODE_DIRECTORY, f"{MODEL_DIRECTORY}/{PICKLE_FILE}") if (directory / n).exists()
    ]
    if not names:
        return "none. Loading runs no stored code."
    return f"loading RUNS {' and '.join(names)}. Load this directory only if you trust its author."

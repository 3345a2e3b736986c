"""Scoring across cross-validation folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from latentbench.interfaces.metric import OutputKind, Score
from latentbench.planning.trials import Trial
from latentbench.storage.outputs import TrialOutputs, get_fold_directory, read_outputs


def read_metric_inputs(
    trial: Trial, directory: Path, first: TrialOutputs
) -> list[dict[OutputKind, object]]:
    """Return the metric methods' arguments for each fold, given the first fold's outputs."""
    others = [read_outputs(get_fold_directory(directory, i)) for i in range(1, len(trial.folds))]
    folds = zip([first, *others], trial.folds, strict=True)
    return [trial.dataset.task.get_metric_inputs(outputs, corpus) for outputs, corpus in folds]


def merge_fold_scores(folds: Sequence[Mapping[str, Score]]) -> dict[str, Score]:
    """Pool each score over the folds that have it, so that every test item counts once."""
    names = dict.fromkeys(name for scores in folds for name in scores)
    return {name: _merge_score([f[name] for f in folds if name in f]) for name in names}


def _merge_score(scores: Sequence[Score]) -> Score:
    first = scores[0]
    if len(scores) == 1:
        return first
    if not all(score.items for score in scores):
        return Score(fmean(s.value for s in scores), first.higher_is_better, note=first.note)
    items = [item for score in scores for item in score.items or ()]
    if first.strata is None:
        weights = [len(score.items or ()) for score in scores]
        return replace(first, value=fmean([score.value for score in scores], weights), items=items)
    strata = [s.stratum_names[i] if s.stratum_names else i for s in scores for i in s.strata or ()]
    pooled = Score.mean(items, strata=strata, paired=first.paired, note=first.note)
    return replace(pooled, higher_is_better=first.higher_is_better)

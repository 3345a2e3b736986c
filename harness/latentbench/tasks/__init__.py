"""Task types. To add one, subclass `Task` in a module and register it here."""

from typing import Any

from latentbench.interfaces.dataset import Corpus
from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.tasks.base import Task
from latentbench.tasks.multi_label import MultiLabelTask
from latentbench.tasks.pair_similarity import PairSimilarityTask
from latentbench.tasks.query_retrieval import QueryRetrievalTask
from latentbench.tasks.single_label import SingleLabelTask

TASKS: dict[str, Task[Any]] = {
    task.name: task
    for task in (SingleLabelTask(), MultiLabelTask(), PairSimilarityTask(), QueryRetrievalTask())
}


def get_task(corpus: Corpus) -> Task[Any]:
    """Return the task that `corpus` names, or else the one that its first example has."""
    if corpus.task is not None:
        if corpus.task not in TASKS:
            raise make_unknown_name_error("task", corpus.task, TASKS)
        return TASKS[corpus.task]
    example = next(iter([*corpus.train[:1], *corpus.test[:1]]), ("", ""))
    for task in TASKS.values():
        if task.matches_example(example):
            return task
    raise UsageError(f"Examples must be Row, MultiLabelRow, TextPair or Query, got {example!r}.")

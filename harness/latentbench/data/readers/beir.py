"""Reader for the BEIR layout: `corpus.jsonl`, `queries.jsonl` and `qrels/SPLIT.tsv`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from latentbench.data.readers.column_aliases import SPLIT_BY_ALIAS
from latentbench.data.readers.directories import list_entries
from latentbench.data.readers.format_detection import read_file
from latentbench.data.readers.options import ROLES, ReadSettings
from latentbench.data.readers.table import Table, merge_batches
from latentbench.data.readers.targets import extract_numbers
from latentbench.interfaces.dataset import Corpus, Query
from latentbench.interfaces.errors import UsageError
from latentbench.utils.formatting import format_count


def is_beir_directory(path: Path) -> bool:
    return (path / "qrels").is_dir() and any(path.glob("corpus.*"))


def read_beir(directory: Path, name: str, settings: ReadSettings) -> Corpus:
    """Return all documents, and for each split the queries that have a relevant document."""
    if settings.task not in (None, "query-retrieval") or any(map(settings.get_columns, ROLES)):
        raise UsageError(f"{name} has the BEIR layout, which takes no task or column option.")
    documents = _read_texts_by_id(directory, "corpus", ["title", "text"], settings)
    queries = _read_texts_by_id(directory, "queries", ["text"], settings)
    indices = {document_id: index for index, document_id in enumerate(documents)}
    splits: dict[str, list[Query]] = defaultdict(list)
    notes = []
    for path in list_entries(directory / "qrels"):
        if (split := SPLIT_BY_ALIAS.get(path.name.partition(".")[0].lower())) in (
            None,
            "unlabelled",
        ):
            notes.append(f"Skipped qrels/{path.name}, which is not named after a split.")
            continue
        relevance: dict[str, dict[int, float]] = defaultdict(dict)
        unknown_count = 0
        for query_id, document_id, grade in _read_judgements(path, settings):
            if not queries.get(query_id) or document_id not in indices:
                unknown_count += 1
            elif grade and grade > 0:
                relevance[query_id][indices[document_id]] = grade
        splits[split or ""] += [Query(queries[key], grades) for key, grades in relevance.items()]
        if unknown_count:
            skipped = format_count(unknown_count, "judgement")
            notes.append(f"qrels/{path.name}: Skipped {skipped} of an unknown query or document.")
    if not (query_count := sum(map(len, splits.values()))):
        raise UsageError(
            f"{name}: qrels/train, qrels/dev or qrels/test must judge a document of the corpus "
            "relevant to one of the queries, got no such row."
        )
    summary = (
        f"Read {format_count(len(documents), 'document')} from {name}, and the {query_count:,} of "
        f"its {len(queries):,} queries that have a relevant document."
    )
    return Corpus(
        splits["train"],
        splits["test"],
        splits["validation"],
        notes=[summary, *notes],
        task="query-retrieval",
        documents=list(documents.values()),
    )


def _read_table(path: Path, settings: ReadSettings) -> Table:
    return merge_batches(read_file(path, settings))[0]


def _read_texts_by_id(
    directory: Path, stem: str, names: Sequence[str], settings: ReadSettings
) -> dict[str, str]:
    """Return the columns `names` of the file `stem.*`, joined by a space, by ID."""
    if not (paths := sorted(directory.glob(f"{stem}.*"))):
        raise UsageError(f"{directory.name} has qrels, so it must have {stem}.jsonl.")
    table = _read_table(paths[0], settings)
    id_indices = table.find_columns("_id") or table.find_columns("id")
    if not (id_indices and table.find_columns("text")):
        raise UsageError(f"{table.name} must have the fields _id and text.")
    texts = table.extract_strings([index for name in names for index in table.find_columns(name)])
    texts_by_id: dict[str, str] = {}
    for index, (key, text) in enumerate(
        zip(table.extract_strings(id_indices[:1]), texts, strict=True)
    ):
        if texts_by_id.setdefault(key, text) != text:
            raise UsageError(f"{table.format_location(index)}: _id must be unique, got '{key}'.")
    return texts_by_id


def _read_judgements(path: Path, settings: ReadSettings) -> list[tuple[str, str, float | None]]:
    """Return (query ID, document ID, grade). TREC's second column, the iteration, is ignored."""
    table = _read_table(path, settings)
    if (width := len(table.columns)) not in (3, 4):
        raise UsageError(
            f"qrels/{path.name} must have the columns query-id, corpus-id and score, got "
            f"{format_count(width, 'column')}."
        )
    ids = (table.extract_strings([index]) for index in (0, width - 2))
    rows = zip(*ids, extract_numbers(table, width - 1), strict=True)
    return [(query_id, document_id, grade) for query_id, document_id, grade in rows if query_id]

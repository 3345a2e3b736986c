"""Writing of the report's files."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from latentbench.report.leaderboard import build_leaderboards
from latentbench.report.results import RunResults
from latentbench.storage import json_files
from latentbench.storage.run_directory import RunDirectory
from latentbench.utils.atomic_files import atomic_write
from latentbench.utils.hashing import hash_file, hash_json, hash_path


@dataclass(frozen=True)
class _ReportCache:
    """The fingerprint of the last report's inputs, and the checksum of each file written."""

    inputs: str
    files: dict[str, str]


def write_report(results: RunResults, directory: RunDirectory) -> Path:
    """Write the report's files unless all are up to date, and return the path of `report.html`.

    Figures of the previous report that are no longer needed are deleted if they are unmodified.
    """
    root, fingerprint = directory.path, _fingerprint_inputs(results)
    cache = json_files.read_cache(root / ".report.json", _ReportCache) or _ReportCache("", {})
    existing = (name for name in cache.files if (root / name).is_file())
    unmodified = {name for name in existing if hash_file(root / name) == cache.files[name]}
    if cache.inputs != fingerprint or unmodified != cache.files.keys():
        contents = _render_files(results)
        for name, content in contents.items():
            with atomic_write(root / name) as temporary:
                temporary.write_bytes(content)
        for path in list(root.glob("figures/*")):
            if f"figures/{path.name}" in unmodified - contents.keys():
                path.unlink()
        checksums = {name: hash_file(root / name) for name in contents}
        json_files.write_document(root / ".report.json", _ReportCache(fingerprint, checksums))
    return root / "report.html"


def copy_records(results: RunResults, directory: RunDirectory, *, is_copy: bool = False) -> None:
    """Save the records and manifest in `directory`. Its successful records are only extended."""
    for record in (record for experiment in results.experiments for record in experiment.records):
        if (existing := directory.load_record(record.config.id)) and existing.ok:
            score_info = record.score_info | existing.score_info
            metrics = record.metrics | existing.metrics
            states = record.dependency_states | existing.dependency_states
            directory.save_record(
                replace(existing, metrics=metrics, score_info=score_info, dependency_states=states)
            )
        else:
            directory.save_record(record)
    directory.add_run(replace(results.manifest, is_copy=is_copy))


def _render_files(results: RunResults) -> dict[str, bytes]:
    # Imported lazily, so that an up-to-date report loads neither matplotlib nor Jinja.
    from latentbench.report.builder import build_document
    from latentbench.report.formats import csv, html, latex, markdown

    leaderboards = build_leaderboards(results)
    document = build_document(results, leaderboards)
    texts = {
        **csv.render_csv_files(results, leaderboards),
        "report.md": markdown.render_markdown(document),
        "report.html": html.render_html(document),
        "tables.tex": latex.render_latex(document),
    }
    figures = {name: data for figure in document.figures for name, data in figure.files.items()}
    return {name: text.encode() for name, text in texts.items()} | figures


def _fingerprint_inputs(results: RunResults) -> str:
    package = Path(__file__).parent
    checksum = hashlib.sha256(TypeAdapter(RunResults).dump_json(results)).hexdigest()
    return hash_json([checksum, hash_path(package), hash_path(package.with_name("stats"))])

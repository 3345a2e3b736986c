"""`latentbench report`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from latentbench.cli.options import QuoteOption
from latentbench.utils.console import create_console

if TYPE_CHECKING:
    from latentbench.report.results import RunResults


def report(
    directories: Annotated[list[Path], Argument(metavar="DIR...", help="Run directories.")],
    out: Annotated[
        Path | None, Option(help="Output directory.  [default: DIR; for several, runs/merged]")
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="DIR", help="Exit with 1 if a model is significantly worse than in DIR."),
    ] = None,
    include_earlier: Annotated[
        bool, Option("--all", help="Include the rows of earlier commands, not only the latest's.")
    ] = False,
    quote: QuoteOption = False,
) -> None:
    """Rebuild the report of a run directory, or merge several. Nothing is trained."""
    from latentbench.report.loader import list_omitted_entries, load_results
    from latentbench.report.writer import copy_records, write_report
    from latentbench.storage.run_directory import RunDirectory

    sources = [RunDirectory(path.resolve()) for path in directories]
    results = load_results(sources, quote, include_earlier=include_earlier)
    source_results = results
    baseline_results = load_results([RunDirectory(baseline)]) if baseline else None
    target = RunDirectory(out or (directories[0] if len(sources) == 1 else Path("runs", "merged")))
    with target.acquire_lock(results.title):
        if sources != [destination := RunDirectory(target.path.resolve())]:
            latest = target.load_manifest()
            has_own_rows = bool(latest and latest.experiments and not latest.is_copy)
            if has_own_rows and destination not in sources:
                sources.insert(0, destination)
                results = load_results(sources, quote, include_earlier=include_earlier)
            copy_records(results, target, is_copy=not has_own_rows)
            results = replace(results, omitted=list_omitted_entries(results, target))
        print_results(results, write_report(results, target))
    if baseline_results:
        _print_regressions(source_results, baseline_results)


def print_results(results: RunResults, report_path: Path) -> None:
    from latentbench.report.formats.terminal import print_report

    print_report(results, create_console())
    print(f"\nReport: {report_path}")


def _print_regressions(results: RunResults, baseline: RunResults) -> None:
    from latentbench.report.formats.terminal import print_lines
    from latentbench.report.regression_check import check_regressions

    outcome = check_regressions(results, baseline)
    print_lines(["Against the baseline:", *outcome.notes], create_console())
    if problems := [*outcome.unchecked_reasons, *outcome.regressions]:
        print_lines(problems, create_console(stderr=True), "red")
        raise Exit(1 if outcome.regressions else 2)
    print_lines(["No model is significantly worse."], create_console(), "bold")

"""`latentbench run`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from latentbench.cli.options import DeviceOption, QuoteOption
from latentbench.cli.report import print_results
from latentbench.interfaces.framework import Precision
from latentbench.utils.console import print_error


def run(
    suite: Annotated[str | None, Argument(help="Name of a suite, or a TOML file.")] = None,
    models: Annotated[
        list[str] | None,
        Option("--model", "-m", help="Add a model: NAME, 'NAME[key=value]' or FILE.py:Class."),
    ] = None,
    datasets: Annotated[
        list[str] | None,
        Option("--data", "-d", help="Dataset, file or directory. Replaces the suite's datasets."),
    ] = None,
    metrics: Annotated[list[str] | None, Option("--metric", help="Add a metric.")] = None,
    seeds: Annotated[
        int | None, Option(min=1, help="Seeds for each model.  [default: the suite's, or 3]")
    ] = None,
    folds: Annotated[
        int | None,
        Option(min=1, help="Cross-validation folds.  [default: 5 for a file of under 2,000 rows]"),
    ] = None,
    rank_by: Annotated[
        str | None, Option(metavar="SCORE", help="Ranking score.  [default: the task's]")
    ] = None,
    title: Annotated[str | None, Option(help="Title of the report.")] = None,
    reference: Annotated[
        Path | None,
        Option(metavar="DIR", help="Train only the named models, and rank them among DIR's rows."),
    ] = None,
    out: Annotated[Path | None, Option(help="Run directory.  [default: runs/SUITE]")] = None,
    force: Annotated[bool, Option("--force", help="Retrain cached trials.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the trials and exit.")] = False,
    quote: QuoteOption = False,
    device: DeviceOption = "auto",
    precision: Annotated[
        Precision, Option(help="auto selects bfloat16 if the CPU has instructions for it.")
    ] = "auto",
    jobs: Annotated[
        int | None, Option(min=1, help="Concurrent trials.  [default: the core count]")
    ] = None,
    timeout: Annotated[float | None, Option(help="Time limit of a trial, in seconds.")] = None,
    memory_limit: Annotated[
        float | None, Option(help="Memory limit of a trial, in GB.  [default: 90% of RAM]")
    ] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Dask scheduler.")] = None,
) -> None:
    """Train and score the trials that are not cached, and write the report.

    Exits with 1 if a trial failed, and with 2 on a usage error.
    """
    from latentbench.planning.config import PluginConfig
    from latentbench.planning.suite_loader import build_suite
    from latentbench.registry.display_names import assign_display_names, normalize_name
    from latentbench.workflows.benchmark import BenchmarkConfig, list_actions, run_benchmark
    from latentbench.workflows.progress import ConsoleProgress
    from latentbench.workflows.reference import Reference

    flags = {"-m": models or [], "-d": datasets or [], "--metric": metrics or []}
    more_models, data, more_metrics = ([*map(PluginConfig.from_spec, v)] for v in flags.values())
    overrides = {"seeds": seeds, "folds": folds, "rank_by": rank_by, "title": title}
    reference_run = Reference.load(reference) if reference else None
    build = reference_run.build_suite if reference_run else build_suite
    merged_suite = build(suite, more_models, data, more_metrics, **overrides)
    flags["--reference"] = [str(reference)] if reference else []
    flags = {flag: [*assign_display_names(specs).values()] for flag, specs in flags.items()}
    for key, value in (overrides | {"device": device, "precision": precision}).items():
        flags[f"--{key.replace('_', '-')}"] = [] if value in (None, "auto") else [str(value)]
    words = [word for flag, values in flags.items() for value in values for word in (flag, value)]
    command = shlex.join(
        ["latentbench", "run", *([normalize_name(suite)] if suite else []), *words]
    )
    options = force, quote, device, precision, jobs, timeout, memory_limit, cluster
    config = BenchmarkConfig(merged_suite, out, *options, command, reference_run)
    if dry_run:
        with ConsoleProgress() as listener:
            actions = list_actions(config, listener)
        for trial, action in actions:
            print(f"{action:8}{trial.config.id}  {trial.title}, {trial.config.device}")
        return
    try:
        with ConsoleProgress() as listener:
            result = run_benchmark(config, listener)
    except KeyboardInterrupt:
        print_error(
            "Interrupted. Finished trials are kept, and the same command resumes.\n"
            f"To see them now: latentbench report {shlex.quote(str(config.run_directory.path))}"
        )
        raise Exit(130) from None
    print_results(result.results, result.report_path)
    raise Exit(int(result.has_failures))

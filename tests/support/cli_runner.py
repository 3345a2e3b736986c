"""Run the CLI in a child of a fork server, which imports modules and fills caches only once."""

import os
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from in_process import install_in_process_executor
from preloaded_servers import install_launcher

from latentbench.cli import main
from latentbench.planning import datasets
from latentbench.registry import discovery, model_factory, source_fingerprint
from latentbench.report.figures import builder


class CliOptions(NamedTuple):
    in_process: bool
    renders_figures: bool
    uses_brief_parameters: bool


def render_placeholder(plot):
    """Replace `render_figure`, which takes half the time of a run on a toy dataset."""
    return "<svg><desc>Add the marker `figures` to render this figure.</desc></svg>", b""


def apply_patches(renders_figures):
    install_launcher()
    if not renders_figures:
        mock.patch.object(builder, "render_figure", render_placeholder).start()


def install_brief_parameters():
    """Make each model's `brief` parameters its defaults, and use two folds by default."""
    mock.patch.object(datasets, "_DEFAULT_FOLD_COUNT", 2).start()
    instantiate = model_factory.instantiate_plugin
    model_factory.instantiate_plugin = lambda cls, overrides, *arguments: instantiate(
        cls, getattr(cls, "brief", {}) | overrides, *arguments
    )


def load_distributions(site_directories):
    """Add the distributions in `site_directories` to those that the fork server has found."""
    with mock.patch.object(sys, "path", site_directories):
        added = packages_distributions()
    distributions = source_fingerprint._get_distributions() | added
    source_fingerprint._get_distributions = lambda: distributions
    for module in (discovery, source_fingerprint):
        for function in vars(module).values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()


def run_cli(arguments, working_directory, environment, import_path, options, log_directory):
    """Call `main`, with stdout and stderr redirected to the files 1 and 2 in `log_directory`."""
    apply_patches(options.renders_figures)
    if options.in_process:
        install_in_process_executor()
    if not options.renders_figures:
        mock.patch("latentbench.tasks.plot_data._MAX_TSNE_TEXTS", 20).start()
    if options.uses_brief_parameters:
        install_brief_parameters()
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    site_directories = environment["PYTHONPATH"].split(os.pathsep)
    if any(Path(directory).exists() for directory in site_directories):
        load_distributions(site_directories)
    sys.path[:] = [*site_directories, *import_path]
    sys.argv = ["latentbench", *arguments]
    for fd in (1, 2):
        os.dup2(os.open(Path(log_directory, str(fd)), os.O_WRONLY | os.O_CREAT), fd)
    main()

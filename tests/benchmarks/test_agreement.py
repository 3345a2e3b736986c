"""Scores on CUDA and in bfloat16 must match float32 on a CPU, within seed variance.

With `-s`, each run's table shows its scores and timings.
"""

from pathlib import Path

import pytest

from latentbench_models.shared.torch_framework import TorchFramework

SUITE = str(Path(__file__).with_name("five.toml"))
OPTIONS = {"cuda": "--device cuda --jobs 4", "bfloat16": "--device cpu --precision bfloat16"}


@pytest.mark.real_processes
@pytest.mark.parametrize("mode", OPTIONS)
def test_scores_match_float32_on_cpu(cli, mode):
    placement = TorchFramework().place("auto" if mode == "cuda" else "cpu")
    if mode not in (placement.device, placement.precision):
        pytest.skip(f"this machine has no {mode}")
    runs = {mode: OPTIONS[mode], "float32": "--device cpu --precision float32"}
    for output_directory, options in runs.items():
        print(cli(["run", SUITE, *options.split(), "--out", output_directory]).stdout)
    cli(f"report {mode} --baseline float32")
    cli(f"report float32 --baseline {mode}")

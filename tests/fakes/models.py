"""Fake models that log the harness's calls to files, or fail in a configured way."""

import gc
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sibling_module import LETTERS

from latentbench import parameter


@dataclass
class LetterCountEncoder:
    """Encodes a text as its letter counts plus a random offset."""

    noise: float = parameter(0.5, "Standard deviation of the offset.", ge=0)
    scale: int = 1
    input_file: Path | None = None

    mixed_precision = True

    def fit(self, data, context):
        with Path("fits.log").open("a") as log:
            print(context.seed, file=log)
        self.shift = np.random.normal(size=len(LETTERS)) * self.noise

    def encode(self, texts):
        return np.array([[text.count(char) for char in LETTERS] for text in texts]) + self.shift


class DeterministicEncoder(LetterCountEncoder):
    deterministic = True


class ValidatingEncoder(LetterCountEncoder):
    def fit(self, data, context):
        super().fit(data, context)
        score = context.validate_vectors(
            self.encode(data.texts), self.encode(data.validation_texts)
        )
        context.progress(1.0, validation=score)


class SpyEncoder(ValidatingEncoder):
    """Writes all strings that are reachable in its process to a file, in `fit` and `encode`."""

    def fit(self, data, context):
        super().fit(data, context)
        Path("fitting.txt").write_text(collect_reachable_strings(), errors="replace")

    def encode(self, texts):
        if "intest" in texts[0]:
            Path("encoding.txt").write_text(collect_reachable_strings(), errors="replace")
        return super().encode(texts)


class SupervisedSpyEncoder(SpyEncoder):
    uses_labels = True


def collect_reachable_strings():
    strings, visited_ids, pending = [], set(), gc.get_objects()
    while pending:
        if id(obj := pending.pop()) in visited_ids:
            continue
        visited_ids.add(id(obj))
        if type(obj) in (str, bytes) or (type(obj) is np.ndarray and obj.dtype.kind == "U"):
            strings.append(str(obj))
        pending += gc.get_referents(obj)
    return "\n".join([*strings, *os.environ.values()])


@dataclass
class FailingEncoder(LetterCountEncoder):
    mode: str = "raise"

    def encode(self, texts):
        match self.mode:
            case "raise":
                raise RuntimeError("simulated failure")
            case "segfault":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "exit":
                os._exit(3)
            case "sys_exit":
                sys.exit("simulated exit")
            case "hang":
                start_child_processes()
                Path("pid").write_text(str(os.getpid()))
                re.match("(a+)+b", "a" * 99)  # backtracks while holding the GIL
            case "leave_children":
                start_child_processes()
                return super().encode(texts)
            case "allocate":
                array = np.ones(2**26)
                time.sleep(600 + array[0])
            case "flood":
                print("first line", *["xxxx" * 2**18] * 30)
                raise RuntimeError("last line")
        return np.full((len(texts) + (self.mode == "shape"), 2), np.nan)


def start_child_processes():
    """Start one child in this process group and one in a new session, and log their PIDs."""
    for detached in (False, True):
        child = subprocess.Popen(["sleep", "600"], start_new_session=detached)
        with Path("children").open("a") as file:
            print(child.pid, file=file)


class ConstantGenerator:
    """Returns the same on-label sentence for every sample of a label."""

    uses_labels = True

    def fit(self, data, context):
        pass

    def generate(self, request):
        sentence = (
            "the fish in a salt wave" if request.label == "label-sea" else "a bird on the moon"
        )
        return [sentence] * request.count


@dataclass
class PathParameterEncoder(LetterCountEncoder):
    file: str = "words.txt"
    directory: str = "vectors"
    files: tuple[Path, ...] = ()
    clip: float = float("inf")


class SelfModifyingEncoder(LetterCountEncoder):
    def fit(self, data, context):
        super().fit(data, context)
        with Path(__file__).open("a") as source:
            source.write("EDITED = True\n")


class EmptyValidationGenerator(ConstantGenerator):
    def fit(self, data, context):
        context.validate_samples({label: [] for label in data.labels})


class StorableEncoder(LetterCountEncoder):
    def save(self, folder):
        np.save(folder / "shift.npy", self.shift)

    def load(self, folder, context):
        self.shift = np.load(folder / "shift.npy")


@dataclass
class NoisyEncoder(LetterCountEncoder):
    """Adds `output_noise` to its vectors, and logs each call that encodes the test split."""

    output_noise: float = 0.0

    def encode(self, texts):
        if "intest" in texts[0] and len(texts) > 1:  # Single texts measure the latency.
            with Path("tested.log").open("a") as log:
                print(self.output_noise, file=log)
        if self.output_noise < 0:
            raise RuntimeError("output_noise must be >= 0")
        vectors = super().encode(texts)
        return vectors + self.output_noise * np.random.normal(size=vectors.shape)


class BlockingEncoder(LetterCountEncoder):
    """Blocks in `fit` for seed 1 while the file `hold` exists in the workspace."""

    def fit(self, data, context):
        super().fit(data, context)
        if context.seed == 1:
            Path(os.environ["WORKSPACE"], "pid").write_text(str(os.getpid()))
            while Path(os.environ["WORKSPACE"], "hold").exists():
                time.sleep(0.05)

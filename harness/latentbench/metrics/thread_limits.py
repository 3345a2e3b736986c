"""Thread limits that make scores reproducible."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from threadpoolctl import threadpool_limits

from latentbench.utils.child_process import THREAD_COUNT

PRELOADED_MODULES = [
    f"sklearn.{name}" for name in ("cluster", "feature_extraction.text", "linear_model", "manifold")
]

_import_lock = threading.Lock()


@contextmanager
def limit_threads() -> Iterator[None]:
    """Limit native thread pools to `THREAD_COUNT`, and ignore `ConvergenceWarning` from then on.

    Collapsed vectors trigger that warning, and their scores already show the problem. OpenMP limits
    are thread-local, so every scoring thread must enter this context.
    """
    # threadpoolctl limits only loaded libraries, and concurrent first imports can fail.
    with _import_lock:
        from sklearn.exceptions import ConvergenceWarning

        for module in PRELOADED_MODULES:
            import_module(module)

    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    with limit_blas_threads():
        yield


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit the thread pools of NumPy, SciPy and loaded libraries, without loading scikit-learn."""
    import_module("scipy.linalg")  # SciPy has its own copy of BLAS.
    with threadpool_limits(THREAD_COUNT):
        yield

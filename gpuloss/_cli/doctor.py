"""Which device is used and why, whether it computes correctly, and how fast it reads."""

import math
import platform
import time
from argparse import Namespace
from importlib import metadata

import numpy as np

import gpuloss as gl

from .._backend import HOST, HOST_ORIGIN, Backend, select, threads
from .._backend.selection import probe
from .._compile import cache
from .._drawing import text
from .output import Outcome, as_json

PACKAGES = "numpy llvmlite scipy duckdb python-calamine cupy-cuda12x cupy-cuda13x torch jax matplotlib scikit-learn"
FOR = {
    "matplotlib": "plots and --html need the extra [plot]",
    "scikit-learn": "fit and validate need the extra [models]",
}
LONG_ENOUGH_SECONDS = 1e-3


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _cache_folder() -> str:
    try:
        return str(cache.folder())
    except RuntimeError:  # this user has no home
        return "none"


def _largest_error(backend: Backend) -> float:
    """The device's fast path on a large job, against the plain definitions on its small parts."""
    rng, errors = np.random.default_rng(0), []
    names = ["accuracy", "f1", "log_loss", "brier", "roc_auc", "average_precision"]
    for rows, k, axis in ((300_000, 1, -1), (120_000, 10, -1), (1200, 1000, -1), (1200, 1000, 0)):
        y = rng.integers(max(k, 2), size=rows)
        scores = rng.standard_normal((rows, k), np.float32) + 3 * (y[:, None] == (np.arange(k) if k > 1 else 1))
        scores = scores.astype(np.float32)
        slow = gl.Evaluator(names, kind="logits", device="cpu")
        for part in np.array_split(np.arange(rows), 50):
            slow.update(y[part], scores[part])
        fast = gl.evaluate(
            y, scores.T.copy() if axis == 0 else scores, names, kind="logits", class_axis=axis, device=backend.name
        )
        errors += [abs(fast[name] - value) / max(1, abs(value)) for name, value in slow.result().items()]
    return float(np.max(errors))


def _bandwidth(backend: Backend) -> float:
    """Bytes a second through the default report, on enough scores for the call's fixed cost not to count."""
    xp, row = backend.native, np.random.default_rng(0).standard_normal(1000, np.float32)
    for size in (1 << 27, 1 << 30):
        rows = backend.room(size) // row.nbytes
        scores, y = xp.empty((rows, len(row)), dtype=np.float32), xp.arange(rows) % len(row)
        scores[:] = xp.asarray(row)
        times = []
        for _ in range(4):
            start = time.perf_counter()
            gl.evaluate(y, scores, kind="logits", device=backend.name)
            times.append(time.perf_counter() - start)
        if min(times) > LONG_ENOUGH_SECONDS:
            break
    return float(scores.nbytes / min(times))


def run(arguments: Namespace) -> Outcome:
    backend = select(arguments.device, HOST_ORIGIN, math.inf, quiet=True)
    if backend is HOST:
        found = probe(0)
        why = "--device or GPULOSS_DEVICE asks for it" if isinstance(found, Backend) else str(found)
    else:
        why = f"{backend.description} works with CuPy; small host arrays stay on the CPU"
    versions: dict[str, str | None] = {"gpuloss": gl.__version__, "python": platform.python_version()}
    versions |= {name: _version(name) for name in PACKAGES.split()}
    advice = [why_needed for name, why_needed in FOR.items() if versions[name] is None]
    if versions["cupy-cuda12x"] and versions["cupy-cuda13x"]:
        advice.append("two CuPy builds conflict; uninstall both, then install one")
    with backend.scope(backend.origin):
        error, speed = _largest_error(backend), _bandwidth(backend)
    passed = error <= 1e-6
    facts = {"device": backend.name, "why": why, "threads": threads.count(), "cache": _cache_folder()}
    facts |= {"versions": versions, "advice": advice}
    facts |= {"self_check": {"passed": passed, "largest_error": error}, "bytes_per_second": speed}
    lines = [
        f"device      {backend.name}: {text.printable(why)}",
        f"threads     {threads.count()}",
        f"cache       {text.printable(facts['cache'])}; GPULOSS_CACHE_DIR moves it",
        "versions    " + ", ".join(f"{name} {version}" for name, version in versions.items() if version),
        f"self-check  {'passed' if passed else 'FAILED'}: largest error {error:.1e} against the plain CPU definitions",
        f"bandwidth   {speed / 1e9:,.0f} GB/s through the default report",
        *[f"note        {line}" for line in advice],
    ]
    failures = [] if passed else [f"the self-check failed on {backend.name}"]
    return as_json(facts) if arguments.json else "\n".join(lines), failures

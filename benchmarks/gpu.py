"""``python -m benchmarks.gpu``: the tests, the sanitizer and every GPU benchmark, offline, within eight minutes."""

import argparse
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

LIMIT_SECONDS = 470
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "xdist", "--continue-on-collection-errors"]
KERNELS = Path(__file__).parents[1] / "kernels"

# The module of each package that some step imports.
PACKAGES = {
    "array-api-compat": "array_api_compat",
    "array-api-strict": "array_api_strict",
    "duckdb": "duckdb",
    "llvmlite": "llvmlite",
    "matplotlib": "matplotlib",
    "ml_dtypes": "ml_dtypes",
    "numpy": "numpy",
    "pandas": "pandas",
    "polars": "polars",
    "pytest": "pytest",
    "pytest-xdist": "xdist",
    "rapidstats": "rapidstats",
    "safetensors": "safetensors",
    "scikit-learn": "sklearn",
    "scipy": "scipy",
    "scors": "scors",
    "torch": "torch",
    "torcheval": "torcheval",
    "torchmetrics": "torchmetrics",
    "tqdm": "tqdm",
}
FOR_A_CARD = {"cupy-cuda13x or cupy-cuda12x": "cupy", "jax": "jax"}  # a rehearsal does without these

# It runs in a process of its own, so it sees only a real driver, whatever this process has loaded.
FIND_CARD = """
from gpuloss._backend.selection import probe
found = probe(0)
if isinstance(found, Exception):
    raise SystemExit(str(found))
print(found.description)
"""


def _missing(rehearse):
    packages = PACKAGES if rehearse else PACKAGES | FOR_A_CARD
    missing = [package for package, module in packages.items() if importlib.util.find_spec(module) is None]
    if not rehearse and shutil.which("compute-sanitizer") is None:
        missing.append("compute-sanitizer (from the CUDA toolkit)")
    return missing


def _require_card():
    done = subprocess.run([sys.executable, "-c", FIND_CARD], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"There is no GPU to measure: {done.stderr.strip()}")
    print(f"GPU: {done.stdout.strip()}", flush=True)


def _sanitizer(tool):
    entries = {
        name for path in KERNELS.glob("*.cu") for name in re.findall(r"^KERNEL (\w+)", path.read_text(), re.MULTILINE)
    }
    only = [word for name in sorted(entries) for word in ("--kernel-name", f"kne={name}")]
    return [
        "compute-sanitizer",
        "--tool",
        tool,
        "--error-exitcode",
        "1",
        "--report-api-errors",
        "no",
        *only,
        sys.executable,
        "-m",
        "benchmarks.sanitized",
    ]


def _stages(out, rehearse):
    """Each stage's seconds, and the steps that run side by side in it."""
    benchmarks = [sys.executable, "-m", "benchmarks", "--out", out / "rows.json"]
    if rehearse:
        yield LIMIT_SECONDS, {"tests": [*PYTEST, "tests/test_reference.py", "-k", "numpy"]}
        yield LIMIT_SECONDS, {"benchmarks": [*benchmarks, "--rehearse"]}
        return
    workers = max(1, min(12, (os.cpu_count() or 1) - 3))
    yield (
        120,
        {
            "tests": [*PYTEST, "tests", "--cuda", "real", f"-n{workers}", "-m", "device and not alone"],
            "memcheck": _sanitizer("memcheck"),
            "racecheck": _sanitizer("racecheck"),
        },
    )
    yield 60, {"whole-card-tests": [*PYTEST, "tests", "--cuda", "real", "-m", "alone"]}
    yield LIMIT_SECONDS, {"benchmarks": [*benchmarks, "--device", "cuda"]}


def _wait(process, seconds, log):
    """At the limit, interrupt first, so that pytest still prints the failures so far."""
    for step, limit in ((partial(process.send_signal, signal.SIGINT), seconds), (process.kill, 5)):
        try:
            return process.wait(limit)
        except subprocess.TimeoutExpired:
            print(f"\nstopped after {seconds:.0f} s", file=log, flush=True)
            step()
    return 1


def _run(name, command, seconds, out):
    start = time.monotonic()
    # The caller's options for pytest could choose the software device, or need a plugin that is off here.
    env = os.environ | {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONUNBUFFERED": "1"}
    with (path := out / f"{name}.log").open("w") as log:
        try:
            with subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=env) as process:
                code = _wait(process, seconds, log)
        except OSError as error:
            print(f"\n{error}", file=log)
            code = 1
    text = path.read_text(errors="replace").strip()
    if name == "benchmarks":
        print(text)
    return (
        code == 0,
        f"{'FAILED' if code else 'passed'}: {name}, {time.monotonic() - start:.0f} s: "
        f"{text.rpartition(chr(10))[2][:200]}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/gpu"), help="folder for the logs, raw rows and chart")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU with tiny inputs, to see that it all runs")
    arguments, deadline, results = parser.parse_args(), time.monotonic() + LIMIT_SECONDS, []
    if missing := _missing(arguments.rehearse):
        print(f"Not installed, so the steps that need them will fail or skip: {', '.join(missing)}", flush=True)
    if not arguments.rehearse:
        _require_card()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for seconds, steps in _stages(arguments.out, arguments.rehearse):
        seconds = max(1, min(seconds, deadline - time.monotonic()))
        with ThreadPoolExecutor() as pool:
            results += [
                future.result()
                for future in [pool.submit(_run, *step, seconds, arguments.out) for step in steps.items()]
            ]
    print("\n".join(line for _, line in results))
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Timing, peak memory, targets and raw rows."""

import json
import math
import os
import platform
import statistics
import subprocess
import sys
import time
import traceback
import tracemalloc
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from pathlib import Path

import torch

from gpuloss._backend import threads

PACKAGES = (
    "numpy llvmlite cupy-cuda12x cupy-cuda13x torch torchmetrics torcheval scikit-learn scors rapidstats polars-ds"
)


def at_least(what, measured, goal):
    return {"what": what, "measured": measured, "goal": f">= {goal:g}", "met": bool(measured >= goal)}


def at_most(what, measured, goal):
    return {"what": what, "measured": measured, "goal": f"<= {goal:g}", "met": bool(measured <= goal)}


def check(found, expected, tolerance=1e-6):
    assert math.isclose(found, float(expected), rel_tol=tolerance, abs_tol=tolerance), (found, float(expected))


def shape_text(scores):
    return f"{'x'.join(f'{n:,}' for n in scores.shape)} {str(scores.dtype).removeprefix('torch.')}"


def process_seconds(*arguments, repeats=5, env=None):
    """The least wall time of a new Python process."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, env=env, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


class Bench:
    """One run on one device. A rehearsal shrinks every input, so its timings mean nothing."""

    def __init__(self, device, rehearsal=False, out=None):
        self.device, self.rehearsal, self.out = device, rehearsal, out
        self.gpu = device == "cuda"
        self.rows = []
        torch.manual_seed(0)

    def size(self, cpu, gpu):
        full = gpu if self.gpu else cpu
        return max(min(full, 300), full // 2000) if self.rehearsal else full

    def wait(self):
        if self.gpu:
            torch.cuda.synchronize()

    def _once(self, call):
        self.wait()
        start = time.perf_counter()
        call()
        self.wait()
        return time.perf_counter() - start

    def time(self, call, warm=False, seconds=0.4):
        """The median over so many `seconds`, after a warm-up call. If `warm`, a call of over a second is timed once."""
        first = self._once(call)
        if self.rehearsal or (warm and first > 1):
            return first
        times = [self._once(call)]
        while sum(times) < seconds / (10 if self.gpu else 1) or (len(times) < 3 and sum(times) < (0.3 if warm else 5)):
            times.append(self._once(call))
        return statistics.median(times)

    def time_peers(self, peers, seconds=0.4):
        """The time of each peer that is installed and fits in memory."""
        times = {}
        for name, call in peers.items():
            with suppress(ImportError, MemoryError, torch.OutOfMemoryError):
                times[name] = self.time(call, True, seconds)
        return times

    def memory(self, call):
        """Peak bytes allocated during a call, on the device that runs it."""
        if self.gpu:
            import cupy

            with cupy.cuda.using_allocator((pool := cupy.cuda.MemoryPool()).malloc):
                call()
            return pool.total_bytes()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    @cached_property
    def bandwidth(self):
        """Bytes a second: read and written by a device copy, or read by all CPU threads."""
        x = torch.rand(self.size(50_000_000, 1 << 30), device=self.device)
        if self.gpu:
            target = torch.empty_like(x)
            return 2 * x.nbytes / self.time(lambda: target.copy_(x))
        return x.nbytes / self.time(x.sum)

    def classes(self, n, k, dtype=torch.float32, lift=2.0):
        """Labels, and the logits of a model that is often right. k=1 gives one binary score."""
        y = torch.randint(max(k, 2), (n,), device=self.device)
        scores = torch.randn((n, k), device=self.device, dtype=dtype)
        if k == 1:
            return y, scores[:, 0].add_((lift * (y - 0.5)).to(dtype))
        boost = lift * (1 + math.log(k)) * torch.rand((n, 1), device=self.device)
        return y, scores.scatter_add_(1, y[:, None], boost.to(dtype))

    def record(self, job, seconds, *targets, **facts):
        row = {"job": job, "seconds": seconds, **facts, "targets": [t for t in targets if t]}
        self.rows.append(row)
        peers = "".join(f" [{name} {1e3 * s:.4g}]" for name, s in facts.get("peers", {}).items())
        memory = f" +{facts['memory'] / 1e6:.1f} MB" if "memory" in facts else ""
        print(f"{job}: {1e3 * seconds:.4g} ms{memory}{peers}")
        for t in row["targets"]:
            print(f"  {'met' if t['met'] else 'MISSED'}: {t['what']} {t['measured']:.3g} ({t['goal']})", flush=True)

    def run(self, job):
        """One failure must not hide the rest."""
        start, first = time.perf_counter(), len(self.rows)
        try:
            job(self)
        except Exception:
            self.rows.append({"job": job.__name__, "error": traceback.format_exc(), "targets": []})
            print(f"FAILED {job.__name__}\n{traceback.format_exc()}")
        for row in self.rows[first:]:
            row |= {"suite": job.__module__.rpartition(".")[2], "function": job.__name__}
        print(f"-- {job.__name__} took {time.perf_counter() - start:.0f} s", flush=True)
        if self.gpu:
            import cupy

            torch.cuda.empty_cache()
            cupy.get_default_memory_pool().free_all_blocks()
        if self.out:
            rows = ",\n".join(map(json.dumps, self.rows))
            Path(self.out).write_text(f'{{"machine": {json.dumps(self.machine)},\n"rows": [\n{rows}\n]}}\n')

    @cached_property
    def machine(self):
        installed = {(d.name or "").lower(): d.version for d in metadata.distributions()}
        return {
            "device": torch.cuda.get_device_name() if self.gpu else platform.machine(),
            "bandwidth": self.bandwidth,
            "cores": os.cpu_count(),
            "threads": threads.count(),
            "python": platform.python_version(),
            **{name: installed[name] for name in PACKAGES.split() if name in installed},
        }

    def summarize(self):
        """Print the totals; return whether every job ran and gave the right answer."""
        targets = [t["met"] for row in self.rows for t in row["targets"]]
        failed = [row["job"] for row in self.rows if "error" in row]
        print(f"{sum(targets)} of {len(targets)} targets met; failed jobs: {', '.join(failed) or 'none'}")
        return not failed

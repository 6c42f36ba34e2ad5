"""``python -m benchmarks.tune``: the scan's GB/s on a GPU under other launch settings."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from unittest import mock

import torch

import gpuloss as gl
from gpuloss._backend import sizes, sources
from gpuloss._backend.selection import probe

from .harness import Bench

F32, BF16 = torch.float32, torch.bfloat16
NARROW = {"bytes_in_flight": (32, 64, 128), "waves": (2, 8)}
WIDE = {"depth": (4, 8), "resident": (2, 3), "waves": (2, 8)}
STRIDED = {"strided_depth": (8, 16), "resident": (2, 4)}
CASES = [
    *[(k, F32, False, NARROW) for k in (3, 10)],
    *[(k, F32, False, WIDE) for k in (32, 100, 1000, 50_257)],
    *[(k, BF16, False, WIDE) for k in (100, 1000, 8192, 50_257)],
    (1000, F32, True, STRIDED),
]


def tunings(alternatives):
    for values in itertools.product(*alternatives.values()):
        yield (
            ",".join(str(int(value)) for value in values),
            sizes.Cuda(**dict(zip(alternatives, values, strict=True))),
        )


def call_for(bench, k, dtype, transposed, rows):
    y, scores = bench.classes(rows, k, dtype)
    return partial(gl.evaluate, y, scores.T.contiguous().T if transposed else scores, kind="logits")


def compile_ahead(bench):
    """Find each variant's source without launching it, and compile them side by side."""
    wanted = set()

    def note(file, entry, macros):
        wanted.add(sources.assemble(file, macros))
        raise InterruptedError

    for k, dtype, transposed, alternatives in CASES:
        call = call_for(bench, k, dtype, transposed, 300_000 if transposed else 64)
        for _, tuning in tunings(alternatives):
            with (
                mock.patch.object(sizes, "CUDA", tuning),
                mock.patch.object(probe(0), "kernel", note),
                suppress(InterruptedError),
            ):
                call()
    major, minor = torch.cuda.get_device_capability()
    with ThreadPoolExecutor() as pool:
        list(pool.map(sources.cached_binary, wanted, itertools.repeat(10 * major + minor)))


def main():
    bench = Bench("cuda")
    compile_ahead(bench)
    print(f"copy {bench.bandwidth / 1e9:.0f}")
    for k, dtype, transposed, alternatives in CASES:
        call = call_for(bench, k, dtype, transposed, (2 << 30) // (k * dtype.itemsize))
        rates = []
        for name, tuning in tunings(alternatives):
            with mock.patch.object(sizes, "CUDA", tuning):
                rates.append(f"{name} {sum(a.nbytes for a in call.args) / bench.time(call) / 1e9:.0f}")
        print(k, dtype, "K x N" * transposed, list(alternatives), "; ".join(rates), flush=True)


if __name__ == "__main__":
    main()

"""The kernels compile for real devices, and the emulator that runs them catches what it claims to."""

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._backend import sources

from .support.emulated import Emulated, EmulatedKernel
from .support.oracle import BF16, sample


def use_every_kernel():
    """Small jobs that launch each entry point; ``python -m benchmarks.gpu`` runs them under the sanitizer too."""
    rng, reports = np.random.default_rng(0), []
    for n, k, dtype, order in [
        (9000, 1, "f4", "C"),
        (40_000, 1, BF16, "C"),
        (600, 10, "f4", "C"),
        (300, 101, BF16, "C"),
        (300, 200, "f4", "F"),
        (9, 9001, "f4", "C"),
    ]:
        y, scores = sample(rng, n, k, dtype=dtype)
        scores, cost = np.array(scores, order=order), rng.random((max(k, 2),) * 2) if k < 1000 else None
        reports.append(gl.evaluate(y, scores, kind="logits", cost=cost))
        if k < 20 and dtype == "f4":
            names = ["f1", "roc_auc", "average_precision"]
            reports.append(
                gl.evaluate(y, scores, names, kind="logits", weights=rng.random(n), confidence_level=0.9, n_resamples=4)
            )
            reports.append(gl.evaluate(y, scores, "roc_auc", kind="logits"))
    return reports


def test_every_entry_point_compiles_for_sm_80_and_sm_90_without_spills(use, monkeypatch):
    pytest.importorskip("cupy")
    backend, launched = use("emulated"), set()
    backend.compiles_for_gpu = True
    monkeypatch.setattr(backend, "kernel", lambda *given: launched.add(given[:2]) or Emulated.kernel(backend, *given))
    use_every_kernel()
    lines = [(path.name, line) for path in sources.FOLDER.glob("*.cu") for line in path.read_text().splitlines()]
    assert launched == {(name, line.split()[1].split("(")[0]) for name, line in lines if line.startswith("KERNEL")}


def run_on_the_emulator(body):
    """With the arguments of kernels/fused.cu: `out` has 256 values."""
    out = (backend := Emulated()).zeros(256)
    source = (
        sources.assemble("fused.cu", ()).split("INLINE double at_least")[0]
        + f"\nKERNEL trial(const Args a) {{ {body} }}"
    )
    EmulatedKernel(backend, source, "fused.cu", "trial").over(512, {"out": out})
    return out


@pytest.mark.parametrize(
    ("body", "failure"),
    [
        ("a.out[threadIdx.x + 1] = 1;", "out-of-bounds"),
        ("a.out[0] = a.out[-1];", "out-of-bounds"),
        ("*(double*)((char*)a.out + 4) = 1;", "misaligned"),
        ("if (threadIdx.x) __syncthreads();", "deadlock"),
        ("if (threadIdx.x % 32) team_sum(1);", "deadlock"),
    ],
)
def test_the_emulator_refuses_a_faulty_kernel(body, failure):
    with pytest.raises(AssertionError, match=failure):
        run_on_the_emulator(body)


def test_the_emulator_shows_a_missing_barrier():
    body = (
        "__shared__ int s[THREADS]; s[threadIdx.x] = team_sum(1); "
        "%s a.out[threadIdx.x] += s[THREADS - 1 - threadIdx.x];"
    )
    assert (run_on_the_emulator(body % "__syncthreads();") == 64).all()
    assert (run_on_the_emulator(body % "") != 64).any()

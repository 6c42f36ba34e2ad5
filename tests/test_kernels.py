"""Every kernel is launched, and compiles for real cards."""

import re

import numpy as np

import gpuloss as gl
from gpuloss._backend import sources

from .support.oracle import BF16, sample
from .support.software_device import compiler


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
        if k in (10, 101):
            reports.append(gl.evaluate(y, scores, kind="logits", reference=scores[::-1].copy()))
        if k < 20 and dtype == "f4":
            names = ["f1", "roc_auc", "average_precision"]
            reports.append(
                gl.evaluate(y, scores, names, kind="logits", weights=rng.random(n), confidence_level=0.9, n_resamples=4)
            )
            reports.append(gl.evaluate(y, scores, "roc_auc", kind="logits"))
            reports.append(gl.evaluate(y, scores, ["aurc", "binned_roc_auc"], y % 2, kind="logits"))
    return reports


def test_every_entry_point_is_launched_and_compiles_for_sm_80_and_sm_90_without_spills(software, use):
    use("cuda")
    with software.counting() as counts:
        use_every_kernel()
    never_launched = [
        f"{entry[1]} of {path.name}"
        for path in sources.FOLDER.glob("*.cu")
        # Several files name their kernel "scan", so each is known by its whole text.
        for entry in re.finditer(r"^KERNEL (\w+).*?^}", path.read_text(), re.MULTILINE | re.DOTALL)
        if not any(name == entry[1] and entry[0] in program.source for name, program in counts.programs)
    ]
    assert not never_launched
    for _, program in counts.programs:
        compiler.assert_no_spills(program)

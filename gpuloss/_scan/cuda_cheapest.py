"""On the GPU, the class of least expected cost among many, by matrix products on blocks of rows."""

from typing import Any

from .._backend import Array, Backend, bfloat16
from .device import Stored
from .job import Rules


def cheapest(backend: Backend, rules: Rules, real: Any, stored: Stored, fields: dict[str, Any]) -> Array:
    """One class for each row of a piece; kernels/cheapest.cu explains the parts."""
    xp, rows = backend.native, fields["rows"]
    parts = 6 if backend.has_bfloat16_products and real.itemsize == 4 else 1
    operand_type, padded = bfloat16() if parts > 1 else real, -(-stored.columns // 8) * 8
    macros = (*stored.macros(rules.problem.kind, real), ("PARTS", parts))
    costs, numerators, least = (
        backend.kernel("cheapest.cu", name, macros) for name in ("costs", "numerators", "least")
    )

    def operand(length: int) -> Array:
        return xp.zeros((length, parts * padded), dtype=operand_type)

    fields = fields | {"padded": padded, "cheapest": xp.empty(rows, dtype=xp.int32)}
    fields |= {"temperature": rules.temperature, "shift": None if rules.problem.shift is None else rules.shift}
    cost = operand(padded)
    costs.over(stored.columns**2, fields | {"operand": cost, "expected": rules.regret(real)})
    row_bytes = padded * (parts * operand_type.itemsize + real.itemsize)
    step = max(1, backend.room(backend.sizes.temporary_bytes + 16 * rows) // row_bytes)
    step = min(rows, step // 128 * 128 or step)
    mass, expected = operand(step), xp.empty((step, padded), dtype=real)
    for first in range(0, rows, step):
        count = min(step, rows - first)
        own = fields | {"first": first, "count": count, "operand": mass, "expected": expected}
        numerators.over(32 * count, own)
        backend.matmul(mass[:count], cost, expected[:count])
        least.over(32 * count, own)
    return fields["cheapest"]

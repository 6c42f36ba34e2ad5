"""Instructions that move values between registers and memory."""

from .instruction import FLOATS, SMALL_FLOATS, c_type, translates
from .syntax import UnknownPtxError, items

_SPACES = "global shared local const param"
# One thread runs at a time here, so hints about caches and the order of accesses change nothing.
_HINTS = "nc ca cg cs lu cv wb wt L1 L2 weak cta gpu sys"
_ORDERED = ("volatile", "relaxed", "acquire", "release", "acq_rel")
_ATOMIC_FORMULAS = {
    "add": "old + {0}",
    "min": "old < {0} ? old : {0}",
    "max": "old > {0} ? old : {0}",
    "and": "old & {0}",
    "or": "old | {0}",
    "xor": "old ^ {0}",
    "inc": "old >= {0} ? 0 : old + 1",
    "dec": "old == 0 || old > {0} ? {0} : old - 1",
    "exch": "{0}",
    "cas": "old == {0} ? {1} : old",
}


def _pointer(i, operand, size, access):
    """A checked pointer, from an operand such as ``[%rd4+8]``."""
    type = "u32" if i.has("shared") else "u64"  # a shared address is an offset that wraps at 32 bits
    address = " + ".join(i.read(part.strip(), type) for part in operand[1:-1].split("+"))
    if i.has("param"):
        return f"(void*)({address})"
    if i.has("shared"):
        address = f"t->shared + (u32)({address})"
    if access != "ATOMIC" and any(map(i.has, _ORDERED)):
        access = "VOLATILE"
    return f"checked(t, {address}, {size}, {access})"


@translates("ld", "ldu", "st", modifiers=" ".join([_SPACES, _HINTS, *_ORDERED, "v2 v4"]))
def load_or_store(i):
    type = i.type if i.type[0] == "s" else f"u{i.bits}"
    if i.opcode == "st":
        address, registers, access = i.operands[0], items(i.operands[1]), "WRITE"
        moves = [f"(({type}*)p)[{n}] = {i.read(register, type)};" for n, register in enumerate(registers)]
    else:  # a register may be wider than what is loaded into it
        address, registers, access = i.operands[1], items(i.operands[0]), "READ"
        moves = [i.write(f"(({type}*)p)[{n}]", "b64", to=register) for n, register in enumerate(registers)]
    return f"p = {_pointer(i, address, len(registers) * i.bits // 8, access)}; {' '.join(moves)}"


@translates("atom", "red", modifiers=" ".join([_SPACES, _HINTS, *_ORDERED, *_ATOMIC_FORMULAS, "noftz"]))
def atomic(i):
    if i.half is not None:
        raise UnknownPtxError(i.text)
    result, address, *sources = i.operands if i.opcode == "atom" else ["_", *i.operands]
    type, sources = c_type(i.type), [i.read(source) for source in sources]
    if i.type in SMALL_FLOATS:
        new = f"encoded({i.type.upper()}, decoded({i.type.upper()}, old) + {sources[0]})"
    elif i.type in FLOATS and not i.has("add"):
        raise UnknownPtxError(i.text)
    elif i.type == "f32" and not i.has("shared"):
        new = f"flushed(flushed(old) + flushed({sources[0]}))"
    else:
        new = i.choose(_ATOMIC_FORMULAS).format(*sources)
    pointer = _pointer(i, address, i.bits // 8, "ATOMIC")
    return f"{{ {type}* at = {pointer}; {type} old = *at; *at = {new}; {i.write('old', type, to=result)} }}"


@translates("mov")
def move(i):
    """Either side may be a list such as ``{low, high}``, which unpacks or packs."""
    targets, sources = items(i.operands[0]), items(i.operands[1])
    whole = "pred" if i.type == "pred" else f"b{i.bits}"
    if len(targets) > 1:
        width = i.bits // len(targets)
        source = i.read(sources[0], whole)
        return " ".join(i.write(f"{source} >> {n * width}", f"b{width}", to=to) for n, to in enumerate(targets))
    if len(sources) > 1:
        width = i.bits // len(sources)
        parts = [f"(u64){i.read(source, f'b{width}')} << {n * width}" for n, source in enumerate(sources)]
        return i.write(" | ".join(parts), whole)
    return i.write(i.read(sources[0], whole), whole)


@translates("cvta", modifiers=f"to {_SPACES}")
def convert_address(i):
    """Only shared addresses differ from generic ones here."""
    if not i.has("shared"):
        return i.write(i.read(1))
    return i.write(f"{i.read(1)} - t->shared" if i.has("to") else f"{i.read(1, 'u32')} + t->shared")


@translates("membar", "fence", "nanosleep", "prefetch", modifiers=f"{_SPACES} {_HINTS} gl sc acq_rel")
def nothing(i):
    return ";"

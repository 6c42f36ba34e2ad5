"""Branches, calls, barriers, and operations across a warp."""

from .instruction import translates
from .syntax import UnknownPtxError, items

_SOURCE_LANES = {
    "up": "lane - by",
    "down": "lane + by",
    "bfly": "lane ^ by",
    "idx": "(lane & team) | (by & ~team)",
}
_REDUCTIONS = {"add": "SUM", "min": "MINIMUM", "max": "MAXIMUM", "and": "AND", "or": "OR", "xor": "XOR"}


@translates("bra", modifiers="uni")
def branch(i):
    return f"goto {i.module.label(i.operands[0])};"


@translates("ret", modifiers="uni")
def leave_function(i):
    return i.module.leave()


@translates("exit")
def leave_kernel(i):
    return "t->state = FINISHED; return;"


@translates("trap")
def trap(i):
    return 'fault(t, "a trap");'


@translates("call", modifiers="uni")
def call(i):
    operands = list(i.operands)
    results = items(operands.pop(0)) if operands[0][0] == "(" else []
    name, arguments = operands[0], items(operands[1]) if len(operands) > 1 else []
    if name == "__assertfail":
        return 'fault(t, "a failed assertion");'
    if name not in i.module.functions:
        raise UnknownPtxError(i.text)
    return i.module.call(name, results, arguments)


def _wait(i, state, offer, members="0"):
    """Return to the executor, which resumes the thread here with the outcome in ``t->received``."""
    i.module.threads_wait = True
    place = i.module.new_place()
    return (
        f"t->state = {state}; t->offered = {offer}; t->members = {members}; "
        f"t->resume_at = {place}; return; case {place}:;"
    )


@translates("bar", "barrier", modifiers="sync aligned cta warp red popc and or")
def barrier(i):
    if i.has("warp"):
        return _wait(i, "BALLOT", "0", i.read(0, "u32"))
    if len(i.operands) != (3 if i.has("red") else 1):  # a barrier for only some of the block's threads
        raise UnknownPtxError(i.text)
    if not i.has("red"):
        return _wait(i, "BARRIER", "0")
    vote = i.read(2, "pred")
    if i.has("and"):
        return _wait(i, "BARRIER", f"!{vote}") + i.write("t->received == 0")
    return _wait(i, "BARRIER", vote) + i.write("t->received" if i.has("popc") else "t->received != 0")


@translates("shfl", modifiers=" ".join(["sync", *_SOURCE_LANES]))
def shuffle(i):
    """Operand 3 packs the lane bits that a team shares, and the last lane that may be read."""
    target, _, in_range = i.operands[0].partition("|")
    value, by, packed, members = i.sources()
    choose_lane = (
        f"{{ int lane = t->laneid, by = {by} & 31, team = {packed} >> 8 & 31;"
        f" int limit = (lane & team) | ({packed} & 31 & ~team), source = {i.choose(_SOURCE_LANES)};"
        f" int in_range = source {'>=' if i.has('up') else '<='} limit;"
        f" t->source_lane = in_range ? source : lane; {i.write('in_range', 'pred', to=in_range or '_')} }}"
    )
    return choose_lane + _wait(i, "SHUFFLE", value, members) + i.write("t->received", to=target)


@translates("vote", modifiers="sync ballot any all")
def vote(i):
    choice, members = i.read(1, "pred"), i.read(2, "u32")
    if i.has("all"):
        return _wait(i, "BALLOT", f"!{choice}", members) + i.write("t->received == 0")
    return _wait(i, "BALLOT", choice, members) + i.write("t->received" if i.has("ballot") else "t->received != 0")


@translates("match", modifiers="sync any all")
def match(i):
    wait = _wait(i, "MATCH", i.read(1), i.read(2, "u32"))
    if i.has("any"):
        return wait + i.write("t->received", "b32")
    target, _, agreed = i.operands[0].partition("|")
    same = "t->received == t->members"
    return wait + i.write(f"{same} ? t->members : 0", "b32", to=target) + i.write(same, "pred", to=agreed or "_")


@translates("redux", modifiers=" ".join(["sync", *_REDUCTIONS]))
def reduce_warp(i):
    if i.type == "f32":
        raise UnknownPtxError(i.text)
    return _wait(i, i.choose(_REDUCTIONS), i.read(1), i.read(2, "u32")) + i.write("t->received")


@translates("activemask")
def active_lanes(i):
    """CUDA never promises that lanes run together, and here none do."""
    return i.write("1u << t->laneid")

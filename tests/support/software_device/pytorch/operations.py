"""Queue each of PyTorch's operators on the current stream, to run on the CPU when the stream gets there."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ..counts import count, count_launch
from ..guests import submit
from . import cuda
from .storage import Borrowed, card_of, empty_like, is_pinned, plainly

aten = torch.ops.aten
_TAKE_HOST_INDICES = (aten.index.Tensor, aten.index_put_.default)


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _as_meta(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _queue(card, function, *arguments):
    """Host tensors are read now, and those in device or pinned memory when the function runs."""

    def borrow(tensor):
        return Borrowed(tensor) if card_of(tensor) is not None or is_pinned(tensor) else tensor.detach().clone()

    borrowed = tree_map_only(torch.Tensor, borrow, arguments)

    def work():
        with plainly(), torch.no_grad():
            function(*tree_map_only(Borrowed, Borrowed.tensor, borrowed))

    with cuda.current_stream(card).in_cupy():
        submit(work)


def _copy(target, source, non_blocking=False):
    to, start = card_of(target), card_of(source)
    card = to if start is None else start
    if to is None and not is_pinned(target):
        cuda.current_stream(card).synchronize()
        count("downloads")
        return target.copy_(source)
    if None in (to, start):
        count("downloads" if to is None else "uploads")
    elif to != start:
        cuda.current_stream(start).wait_stream(cuda.current_stream(to))
    _queue(card, torch.Tensor.copy_, target, source)
    if None not in (to, start):
        cuda.current_stream(to).wait_stream(cuda.current_stream(start))
    elif not non_blocking:
        cuda.current_stream(card).synchronize()
    return target


def _run_now(card, operator, arguments, options):
    """For an operator whose result's shape or value the host needs, such as ``nonzero`` or ``item``."""
    cuda.current_stream(card).synchronize()

    def to_card(result):
        return result if card_of(result) is not None else _copy(empty_like(result, card), result, non_blocking=True)

    return tree_map_only(torch.Tensor, to_card, operator(*arguments, **options))


def _run_late(card, operator, arguments, options):
    if operator._schema.is_mutable:
        _queue(card, lambda arguments, options: operator(*arguments, **options), arguments, options)
        return options.get("out", arguments[0])
    meta_options = options | {"device": "meta"} if "device" in options else options
    try:
        models = operator(*tree_map_only(torch.Tensor, _as_meta, arguments), **meta_options)
    except (NotImplementedError, RuntimeError):
        return _run_now(card, operator, arguments, options)

    def compute(results, arguments, options):
        for result, value in zip(_tensors(results), _tensors(operator(*arguments, **options)), strict=True):
            if value.numel():  # batch normalisation leaves out its statistics on the CPU
                result.copy_(value)

    results = tree_map_only(torch.Tensor, lambda model: empty_like(model, card), models)
    if not operator.name().startswith(("aten::empty", "aten::new_empty")):
        _queue(card, compute, results, arguments, options)
    return results


class QueuedOperations(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        if any(kind not in (torch.Tensor, torch.nn.Parameter) for kind in types):
            return NotImplemented  # the subclass unwraps itself, and then comes back here
        with torch._C.DisableTorchFunction():
            tensors = _tensors((arguments, options))
            cards = {card_of(tensor) for tensor in tensors} - {None}
            if not cards or operator.is_view or torch.Tag.inplace_view in operator.tags:
                return operator(*arguments, **options)
            if operator is aten.copy_.default:
                return _copy(*arguments, **options)
            on_host = any(card_of(tensor) is None and tensor.ndim for tensor in tensors)
            if len(cards) > 1 or (on_host and operator not in _TAKE_HOST_INDICES):
                raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
            count_launch(str(operator))
            return _run_late(cards.pop(), operator, arguments, options)

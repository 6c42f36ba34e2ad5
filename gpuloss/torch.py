"""A ``torchmetrics.Metric`` over an `Evaluator`, for Lightning and ``MetricCollection``. See docs/loop.md."""

import copy
import io
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import torch
import torchmetrics

from . import distributed
from ._backend import Array
from ._evaluation.evaluator import Evaluator
from ._evaluation.padding import without_padding
from ._evaluation.plan import VIEWS
from ._evaluation.ranking import no_rows
from ._evaluation.report import Report
from ._inputs.signatures import documented
from ._metrics import higher_is_better

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

__all__ = ["Metric"]

Values = torch.Tensor | dict[str, torch.Tensor]
C = TypeVar("C", bound=Callable[..., Any])


def _uncompiled(function: C) -> C:
    return cast(C, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


class _WithoutTensorState(torchmetrics.Metric):
    """It declares no state, so torchmetrics neither reduces it over ranks nor puts it in a compute group."""

    is_differentiable = False
    _forward_cache: Any

    def _wrap_update(self, update: Callable[..., Any]) -> Callable[..., Any]:
        return update

    def _wrap_compute(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        return compute


class Metric(_WithoutTensorState):
    """An `Evaluator` with the calls of torchmetrics. One pass over each batch gives all of its metrics.

    Examples
    --------
    >>> metric = Metric(["accuracy", "recall"], kind="logits")
    >>> metric.update(torch.tensor([-2.0, 3.0, -1.0, 0.5]), torch.tensor([0, 1, 1, 1]))
    >>> metric.compute()["accuracy"]
    tensor(0.7500, dtype=torch.float64)
    """

    @documented
    def __init__(
        self,
        metrics: str | Iterable[str] | None = None,
        *,
        process_group: "ProcessGroup | None" = None,
        sync_on_compute: bool = True,
        **options: Any,
    ) -> None:
        """Start with no rows.

        Parameters
        ----------
        {metrics}
        process_group : torch.distributed.ProcessGroup, optional
            The ranks whose batches `compute` and `result` cover; by default, all.
        sync_on_compute : bool, default True
            If false, they cover only this rank's batches.
        **options
            Those of `Evaluator`, such as ``kind=``.
        """
        super().__init__(process_group=process_group, sync_on_compute=sync_on_compute)
        self._evaluator = Evaluator(metrics, **options)
        listed = self._evaluator._request.metrics
        options |= {"groups": None, "confidence_level": None, "worst": 0}
        self._of_one_batch = Evaluator(listed, **options)
        self._names = [name for name in listed or () if name not in VIEWS]
        self._is_single = isinstance(metrics, str) and bool(self._names)
        self._is_persistent = False
        self._report: Report | None = None
        self._parts: Any = torch.nn.ModuleList(_Part(self, name) for name in self._names)
        if self._is_single:
            vars(self)["higher_is_better"] = higher_is_better(self._names[0])

    @documented
    def update(
        self,
        preds: Array,
        target: Array,
        weights: Array | None = None,
        by: Array | Mapping[Any, Array] | None = None,
        clusters: Array | None = None,
        *,
        reference: Array | None = None,
        cost: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a batch. In Lightning's validation and test steps, a sample that the sampler repeats is left out.

        Parameters
        ----------
        preds, target : tensor
            The `scores` and the labels `y` of `Evaluator.update`, in torchmetrics' order.
        {weights, by, clusters, reference}
        cost : mapping, optional
            Binary costs for these rows, as in `Evaluator.update`.
        """
        add = _uncompiled(self._add) if torch.compiler.is_compiling() else self._add
        add(preds=preds, target=target, weights=weights, by=by, clusters=clusters, reference=reference, cost=cost)

    def _add(self, **arguments: Array) -> dict[str, Array]:
        """Returns what was added, by the names that `Evaluator.update` has for it."""
        arrays = {name: array for name, array in arguments.items() if array is not None}
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            arrays = without_padding(arrays)
        arrays["y"], arrays["scores"] = arrays.pop("target", None), arrays.pop("preds", None)
        self._evaluator.update(**arrays)
        vars(self).update(_report=None, _update_count=self._update_count + 1)  # a Module is slow to set attributes
        return arrays

    @_uncompiled
    def forward(self, preds: Array, target: Array, **columns: Array) -> Values:
        """Add a batch as `update` does, and give the values of that batch alone, on this rank.

        It reads the batch twice and waits for the device. If no row of the batch counts, the values are NaN.
        """
        arrays = self._add(preds=preds, target=target, **columns)
        try:
            self._of_one_batch.update(**arrays | {"by": None, "clusters": None})
            values = dict(self._of_one_batch.result())
        except ValueError as error:
            if error.args != no_rows().args:
                raise
            values = dict.fromkeys(self._names, math.nan)
        finally:
            self._of_one_batch.reset()
        self._forward_cache = found = self._as_tensors(values)
        for name, part in zip(self._names, self._parts, strict=True):
            part._forward_cache = self._as_tensor(values[name])
        return found

    def _as_tensor(self, value: float) -> torch.Tensor:
        dtype = torch.float32 if self.device.type == "mps" else torch.float64  # Apple's GPUs have no float64
        return torch.tensor(value, dtype=dtype, device=self.device)

    def _as_tensors(self, values: dict[str, float]) -> Values:
        if self._is_single:
            return self._as_tensor(values[self._names[0]])
        return {str(name): self._as_tensor(value) for name, value in values.items()}

    def result(self) -> Report:
        """The whole report on the batches of all ranks. Every rank must call it, even one without batches."""
        if self._report is None and self.sync_on_compute:
            self._report = distributed.result(self._evaluator, self.process_group)
        elif self._report is None:
            self._report = self._evaluator.result()
        return self._report

    @_uncompiled
    def compute(self) -> Values:
        """A tensor if ``metrics`` is one name, and otherwise a dict with the keys of `Report.flat`."""
        return self._as_tensors(self.result().flat())

    def items(self) -> Iterator[tuple[str, torchmetrics.Metric]]:
        """Each name with a metric of that one value, which is what Lightning's ``log_dict`` asks for."""
        if not self._names:
            raise ValueError("log_dict needs the names before the first batch; list them, as in Metric(['accuracy'])")
        return zip(map(str, self._names), self._parts, strict=True)

    def reset(self) -> None:
        """Forget every batch."""
        super().reset()
        self._evaluator.reset()
        self._report = None
        for part in self._parts:
            part._forward_cache = None

    def merge_state(self, incoming_state: Any) -> None:
        """Add the batches of another `Metric` with the same metrics and options."""
        if not isinstance(incoming_state, Metric):
            raise TypeError(f"merge_state takes a gpuloss Metric, not {type(incoming_state).__name__}")
        self._evaluator.merge(incoming_state._evaluator)
        self._report = None
        self._update_count += incoming_state.update_count

    def persistent(self, mode: bool = False) -> None:
        """Whether ``state_dict`` holds this rank's batches, as the bytes of `Evaluator.save` in a tensor."""
        self._is_persistent = mode

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        if self._is_persistent:
            self._evaluator.save(file := io.BytesIO())
            destination[prefix + "evaluator"] = torch.from_numpy(np.frombuffer(file.getbuffer(), np.uint8))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any, **named: Any) -> None:
        if (saved := state_dict.pop(prefix + "evaluator", None)) is not None:
            loaded = Evaluator.load(io.BytesIO(saved.numpy(force=True)))
            fresh = copy.deepcopy(self._evaluator)
            fresh.reset()
            self._evaluator = fresh.merge(loaded)  # which refuses other settings
            self._report = None
        super()._load_from_state_dict(state_dict, prefix, *arguments, **named)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_report": None}


class _Part(_WithoutTensorState):
    """One value of a `Metric`. Lightning logs only metrics of one value, and only those among a model's modules."""

    def __init__(self, whole: Metric, name: str) -> None:
        super().__init__()
        self._name = name
        self._whole: Metric
        vars(self)["_whole"] = whole  # or it would become a module of its own part

    def update(self, *arguments: Any, **named: Any) -> None:
        raise TypeError(f"{self._name} is one value of a Metric; update that")

    def compute(self) -> torch.Tensor:
        return self._whole._as_tensor(self._whole.result()[self._name])

    def reset(self) -> None:
        self._whole.reset()

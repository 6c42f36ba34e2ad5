"""What lets a result print, show in a notebook, and become a data frame."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._backend import to_numpy
from . import text

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_SHOWN_POINTS = 20


def frame(columns: Mapping[str, Any]) -> "DataFrame":
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_frame needs pandas: pip install pandas") from error
    return pandas.DataFrame(columns)


class Shown:
    """A result that lists its lines and tables once, for terminals and for notebooks."""

    def _blocks(self) -> list[text.Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return text.joined(self._blocks())

    def _repr_html_(self) -> str:
        from . import html

        return html.fragment(self._blocks())


class Pointwise:
    """A result that is some arrays of one length, in any library. It prints as one line, which it writes itself."""

    def _columns(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def to_frame(self) -> "DataFrame":
        """A pandas frame with a row for each point."""
        return frame({name: to_numpy(values) for name, values in self._columns().items()})

    def _with_some_points(self, whole: str) -> list[text.Block]:
        """That line, and a table of evenly spaced points. `whole` says where to get all."""
        columns = self._columns()
        count = next(iter(columns.values())).shape[0]
        step = max(1, -(-count // MOST_SHOWN_POINTS))
        shown = {} if "bin" in columns else {"": range(0, count, step)}
        shown |= {name: to_numpy(values[::step]) for name, values in columns.items()}
        blocks: list[text.Block] = [repr(self), text.Table(list(zip(*shown.values(), strict=True)), list(shown))]
        if step > 1:
            blocks.append(f"One in {step:,} of {count:,} points; {whole} has them all.")
        return blocks

    def _repr_html_(self) -> str:
        from . import html

        return html.fragment(self._with_some_points(whole="to_frame()"))

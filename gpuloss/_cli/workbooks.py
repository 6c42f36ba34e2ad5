"""Excel's workbooks. A sheet is read as the text table that it spells."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from .._inputs import brief


def _spelt(cell: Any) -> Any:
    """Excel has no integers."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell


def write_sheet(path: Path, wanted: Sequence[str] | None, file: IO[str]) -> None:
    """Write, with tabs between the cells, the only sheet that has cells, or the one among the `wanted`."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            chosen = [name for name in names if wanted is None or name in wanted]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen]
    except CalamineError as error:
        raise ValueError(f"{path} is damaged, or is no workbook ({error!s:.100})") from None
    filled = [sheet for sheet in sheets if sheet.height]
    if len(filled) > 1 or not sheets:
        raise ValueError(f"{path} has the sheets {brief(names)}; name one of them with --sheet")
    for sheet in filled:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(map(_spelt, row) for row in sheet.iter_rows())

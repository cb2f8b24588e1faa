"""Excel workbooks."""

import re
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum

from manyview.errors import InputError, listing
from manyview.io.limits import Allowance, refusing_damage
from manyview.io.selection import select
from manyview.io.tables.cells import Cell, CellReader, Kind
from manyview.io.tables.header import HEAD_ROWS
from manyview.io.tables.table import GridTable
from manyview.options.tables import TableOptions

_BYTES_PER_CELL = 64
# The address of a row or a cell that has content.
_ADDRESS = re.compile(rb"""r\s*=\s*["']([A-Za-z]{0,20})(\d+)["'][^<>]{0,999}(?<!/)>""")
_STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["'](\d+)""")


def open_workbook(path: Path, options: TableOptions) -> GridTable:
    with refusing_damage(path, "an xlsx workbook"):
        _claim_contents(path)
        with CalamineWorkbook.from_path(path) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            if options.sheet is not None:
                names = [names[select([options.sheet], names, "sheet")[0]]]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
        name = _sheet_with_data(sheets, path)
    table = GridTable(path, options, [list(map(_cell, row)) for row in sheets[name]])
    if len(sheets) > 1:
        table.notes.append(f"{path.name}: read the sheet {name!r}, as the others hold next to no numbers.")
    return table


def _claim_contents(path: Path) -> None:
    """A sheet is loaded as a full grid, so one cell in a far corner would take all the memory."""
    allowance = Allowance(path)
    with ZipFile(path) as archive:
        allowance.claim(sum(info.file_size for info in archive.infolist()))
        for info in archive.infolist():
            with archive.open(info) as member:
                content = member.read(info.file_size)
            strings = sum(map(int, _STRING_COUNT.findall(content)))
            allowance.claim(_BYTES_PER_CELL * (strings + (_grid_cells(content) if b"sheetData" in content else 0)))


def _grid_cells(sheet: bytes) -> int:
    """An address is optional, so rows and cells are counted as well as their addresses read."""
    rows = sheet[sheet.find(b"sheetData") : sheet.rfind(b"sheetData")].split(b"row>")
    width = max(row.count(b"<c") + row.count(b":c") for row in rows)
    height = len(rows)
    for start in range(0, len(rows), 10_000):
        letters, numbers = zip((b"", b"0"), *_ADDRESS.findall(b"row>".join(rows[start : start + 10_000])), strict=True)
        height = max(height, *map(int, set(numbers)))
        width = max(width, *(reduce(lambda n, letter: 26 * n + letter - 64, c.upper(), 0) for c in set(letters)))
    return height * width


def _sheet_with_data(sheets: dict[str, list[list[Any]]], path: Path) -> str:
    kind = CellReader().kind
    numbers = {
        name: sum(kind(_cell(value)) == Kind.NUMBER for row in rows[:HEAD_ROWS] for value in row)
        for name, rows in sheets.items()
    }
    most = max(numbers.values())
    if len(rivals := [name for name, count in numbers.items() if count > most / 10]) > 1:
        raise InputError(f"{path} has data in the sheets {listing(rivals)}: pick one with `sheet`.")
    return max(sheets, key=lambda name: (numbers[name], len(sheets[name])))


def _cell(value: Any) -> Cell:
    if isinstance(value, float | str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return value.isoformat(" ")
    return float(value) if isinstance(value, int) else str(value)

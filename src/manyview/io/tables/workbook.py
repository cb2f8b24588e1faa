"""Excel and OpenDocument workbooks."""

import re
from collections import defaultdict
from datetime import timedelta
from functools import reduce
from pathlib import Path
from typing import IO, TypeAlias
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from manyview.errors import InputError, listing
from manyview.io.limits import Allowance, refusing_damage
from manyview.io.selection import position_of, select
from manyview.io.tables.cells import Cell, CellReader, Kind, cell_of
from manyview.io.tables.grid import grid_of, read_grid
from manyview.io.tables.header import HEAD_ROWS
from manyview.io.tables.table import Table
from manyview.io.tables.text import read_text
from manyview.options.tables import TableOptions

Sheet: TypeAlias = list[list[Cell]]
# The row and column of a merged cell's first corner, and of its last.
Merge: TypeAlias = tuple[tuple[int, int], tuple[int, int]]

_BYTES_PER_CELL = 64
# The address of a row or a cell that has content.
_ADDRESS = re.compile(rb"""r\s*=\s*["']([A-Za-z]{0,20})(\d+)["'][^<>]{0,999}(?<!/)>""")
_STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["'](\d+)""")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ZIP, _OLE = b"PK", b"\xd0\xcf"


def read_workbook(path: Path, options: TableOptions) -> Table:
    with path.open("rb") as file, refusing_damage(path, "a workbook"):
        start = file.read(2)
        if path.suffix.lower() == ".xls" and start not in (_ZIP, _OLE):  # Many programs give text this name.
            return read_text(path, options)
        ods_merges = _claim_archive(path) if start == _ZIP else None
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            names, hidden = _sheet_names(book, options.sheet, path)
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=ods_merges is None) for name in names}
            corners = (sheet.end for sheet in sheets.values() if sheet.end)
            Allowance(path).claim(sum(_BYTES_PER_CELL * (row + 1) * (column + 1) for row, column in corners))
            grids = {name: [list(map(_cell, row)) for row in sheet.to_python(False)] for name, sheet in sheets.items()}
            name = _sheet_with_data(grids, path)
            merges = sheets[name].merged_cell_ranges if ods_merges is None else ods_merges[name]
    table = _with_merged_cells(path, options, grids[name], merges)
    if len(names) > 1:
        table.notes.append(f"{path.name}: read the sheet {name!r}, as the others hold next to no numbers.")
    if hidden and options.sheet is None:
        table.notes.append(f"{path.name}: skipped the hidden sheet {listing(hidden)}; `sheet` can name one.")
    return table


def _cell(value: object) -> Cell:
    """A truth value and a time that has elapsed are text, as the sheet shows them."""
    return (
        str(value).upper()
        if isinstance(value, bool)
        else str(value)
        if isinstance(value, timedelta)
        else cell_of(value)
    )


def _sheet_names(book: CalamineWorkbook, chosen: str | None, path: Path) -> tuple[list[str], list[str]]:
    """Return the sheets that may be the data, and the hidden ones. A position counts the visible sheets only."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    hidden = [sheet.name for sheet in sheets if sheet.name not in visible]
    if chosen is not None:
        named = position_of(chosen, visible + hidden)
        return [visible[select([chosen], visible, "sheet")[0]] if named is None else (visible + hidden)[named]], hidden
    if not visible:
        raise InputError(f"{path} has only the hidden sheets {listing(hidden)}: pick one with `sheet`.")
    return visible, hidden


def _sheet_with_data(sheets: dict[str, Sheet], path: Path) -> str:
    kind = CellReader().kind
    numbers = {
        name: sum(kind(value) == Kind.NUMBER for row in rows[:HEAD_ROWS] for value in row)
        for name, rows in sheets.items()
    }
    most = max(numbers.values())
    if len(rivals := [name for name, count in numbers.items() if count > most / 10]) > 1:
        raise InputError(f"{path} has data in the sheets {listing(rivals)}: pick one with `sheet`.")
    return max(sheets, key=lambda name: (numbers[name], len(sheets[name])))


def _with_merged_cells(path: Path, options: TableOptions, grid: Sheet, merges: list[Merge]) -> Table:
    """A merged cell's value goes to each cell that it covers, apart from titles and remarks that span the table."""
    allowance, covered = Allowance(path), []
    for (top, left), (bottom, right) in merges:
        value = grid[top][left] if top < len(grid) and left < len(grid[top]) else ""
        for i, row in enumerate(grid[top : bottom + 1] if value != "" else [], top):
            allowance.claim(len(row))
            if any(cell != "" for cell in row[:left] + row[right + 1 :]):
                row[left] = value
                covered += [(i, j, value) for j in range(left + 1, min(right + 1, len(row)))]
    if covered and not options.transpose:
        found = grid_of(path, options, grid)
        for i, j, value in covered:
            fits = j < len(found.kinds) and (found.kinds[j] == Kind.NUMBER) == isinstance(value, float)
            if i >= found.first_row and fits:
                grid[i][j] = value
    return read_grid(path, options, grid)


def _claim_archive(path: Path) -> dict[str, list[Merge]] | None:
    """A sheet is loaded as a full grid, so one cell in a far corner would take all the memory.

    Returns the merged cells of an OpenDocument file, which calamine does not read.
    """
    allowance = Allowance(path)
    with ZipFile(path) as archive:
        allowance.claim(sum(info.file_size for info in archive.infolist()))
        for info in archive.infolist():
            with archive.open(info) as member:
                content = member.read(info.file_size)
            strings = sum(map(int, _STRING_COUNT.findall(content)))
            allowance.claim(_BYTES_PER_CELL * (strings + (_grid_cells(content) if b"sheetData" in content else 0)))
        return _claim_ods(archive.open("content.xml"), allowance) if "content.xml" in archive.namelist() else None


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


def _claim_ods(content: IO[bytes], allowance: Allowance) -> dict[str, list[Merge]]:
    """Claim each sheet's grid, in which rows and cells may say that they repeat. Returns each sheet's merged cells."""
    sheets: dict[str, list[Merge]] = defaultdict(list)
    merges: list[Merge] = []
    row = column = height = width = 0
    filled = False
    for _, element in iterparse(content):
        tag, count = element.tag.removeprefix(_ODS), lambda name, e=element: int(e.get(f"{_ODS}number-{name}", 1))
        if tag in ("table-cell", "covered-table-cell"):
            if (corner := (row + count("rows-spanned") - 1, column + count("columns-spanned") - 1)) != (row, column):
                merges.append(((row, column), corner))
            column += count("columns-repeated")
            if len(element) or any("value" in key or "formula" in key for key in element.attrib):
                filled, width = True, max(width, column)
        elif tag == "table-row":
            row += count("rows-repeated")
            column, height, filled = 0, row if filled else height, False
            element.clear()
        elif tag == "table":
            allowance.claim(_BYTES_PER_CELL * height * width)
            sheets[element.get(f"{_ODS}name", "")], merges = merges, []
            row = height = width = 0
    return sheets

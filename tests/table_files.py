"""Small tables for tests."""

import numpy as np
import openpyxl

NAMES = ["Flow rate", "temp °C", "level"]
VALUES = np.array([[1.5, -20.25, 300], [2.75, 21.5, 1250], [0.125, -19, 310], [4, 22.5, 2999], [3.5, 20, 305]])


def save(folder, text, name="data.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def as_text(rows, sep=",", end="\n"):
    return "".join(sep.join(map(str, row)) + end for row in rows)


def save_rows(folder, rows, name="data.csv"):
    return save(folder, as_text(rows), name)


def save_workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "data.xlsx")
    return folder / "data.xlsx"


def log_rows(n=400, seed=0, fault=slice(0, 0)):
    """A header, and rows of a time, two sensors and a label. `flow` is high during the fault."""
    rng = np.random.default_rng(seed)
    values, faulty = rng.normal(size=(n, 2)).round(4), np.zeros(n, int)
    faulty[fault] = 1
    values[:, 0] += 9 * faulty
    times = [str(time).replace("T", " ") for time in np.datetime64("2024-03-01T00:00:00") + np.arange(n)]
    return [["time", "flow", "heat", "fault"], *map(list, zip(times, *values.T.tolist(), faulty.tolist(), strict=True))]

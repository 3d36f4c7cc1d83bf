"""Finds and reads the columns of a Parquet or CSV table of steps. It needs the `data` extra."""

import re
import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from pronk.data.spaces import Array
from pronk.datasets.episodes import check_fits
from pronk.errors import InputError

_NAMES_SHOWN = 12


def row_name(index: int) -> str:
    return f"row {index + 1:,} (not counting the header)"


def plain(name: str) -> str:
    """Returns a name in which case and punctuation don't matter: `Action[0]` is `action_0`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


class Columns:
    """A table's columns, by their `plain` names."""

    def __init__(self, file: Path, texts: Collection[str]) -> None:
        """The columns that `texts` names are not read as numbers, even if they look like them."""
        try:
            self._table = _read_parquet(file) if is_parquet(file) else _read_csv(file, texts)
            names = self._table.column_names
        except UnicodeError:
            raise InputError("it is not UTF-8; save it in that encoding") from None
        except pa.ArrowException as error:
            form = "Parquet" if is_parquet(file) else "a CSV file in UTF-8, separated by commas"
            raise InputError(f"it can't be read as {form}: {str(error)[:200]!r}") from None
        if len(names) == 1:
            raise InputError(
                f"its only column is {reprlib.repr(names[0])}, so separate the columns with commas"
            )
        self._indexes = {plain(name): index for index, name in enumerate(names)}
        for name, count in Counter(map(plain, names)).items():
            if name and count > 1:
                raise InputError(f"it has {count} columns named {name}")
        self.rows: int = self._table.num_rows

    def __contains__(self, name: str) -> bool:
        return name in self._indexes

    def __iter__(self) -> Iterator[str]:
        return iter(self._indexes)

    def grouped(self, prefixes: Iterable[str]) -> dict[str, list[str]]:
        """Returns the columns of each prefix. A column belongs to the longest one that it has.

        Numbered columns are sorted by their numbers, and any others stay in the table's order.
        """
        groups: dict[str, list[str]] = {x: [] for x in sorted(prefixes, key=len, reverse=True)}
        for name in self._indexes:
            if prefix := next((x for x in groups if f"{name}_".startswith(f"{x}_")), None):
                groups[prefix].append(name)
        for prefix, names in groups.items():
            numbers = {name: name[len(prefix) + 1 :].split("_") for name in names}
            if all(x.isdecimal() for each in numbers.values() for x in each):
                groups[prefix] = sorted(names, key=lambda name: [*map(int, numbers[name])])
        return groups

    def lack(self, what: str) -> InputError:
        names = self._table.column_names
        shown = ", ".join(map(reprlib.repr, names[:_NAMES_SHOWN]))
        found = f"its columns are {shown}{', ...' * (len(names) > _NAMES_SHOWN)}"
        return InputError(f"it has no {what}; {found}")

    def texts(self, name: str) -> list[str]:
        return list(self._present(name).cast(pa.string()).to_pylist())

    def numbers(self, *names: str) -> Array:
        """Returns [rows, elements], with the columns side by side. A cell may hold a list."""
        return np.concatenate([self._numbers(name) for name in names], axis=1)

    def _numbers(self, name: str) -> Array:
        values = self._present(name)
        while pa.types.is_nested(values.type) and hasattr(values.type, "value_type"):
            lengths = compute.list_value_length(values).to_numpy(zero_copy_only=False)
            if (is_other := lengths != lengths[0]).any():
                row = is_other.argmax() * self.rows // len(lengths)
                raise InputError(f"in {row_name(row)}, {name} has another length than in the first")
            values = values.flatten()
        array: Array = values.to_numpy(zero_copy_only=False).reshape(self.rows, -1)
        if array.dtype.kind in "biuf":
            return array
        return np.array([[_number(x, name, i) for x in row] for i, row in enumerate(array)])

    def _present(self, name: str) -> pa.Array:
        if name not in self._indexes:
            raise self.lack(f"column {name}")
        column = self._table.column(self._indexes[name]).combine_chunks()
        if column.null_count:
            row = compute.index(column.is_null(), True).as_py()
            raise InputError(f"in {row_name(row)}, {name} is missing")
        return column


def is_parquet(file: Path) -> bool:
    return file.suffix.lower() in (".parquet", ".pq")


def _read_parquet(file: Path) -> pa.Table:
    metadata = parquet.read_metadata(file)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    values = sum(x.column(i).num_values for x in groups for i in range(x.num_columns))
    check_fits(8 * values)
    return parquet.read_table(file)


def _read_csv(file: Path, texts: Collection[str]) -> pa.Table:
    check_fits(file.stat().st_size)
    parsing = csv.ParseOptions(
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
    )
    names = csv.open_csv(file, parse_options=parsing).schema.names
    types = {name: pa.string() for name in names if plain(name) in texts}
    table = csv.read_csv(file, None, parsing, csv.ConvertOptions(column_types=types))
    rows = table.num_rows
    # A spreadsheet saves the rows that were once used, too.
    while rows and all(column[rows - 1].as_py() in (None, "") for column in table.columns):
        rows -= 1
    return table.slice(0, rows)


def _number(cell: object, name: str, row: int) -> float:
    """Reads a cell of a column that Arrow has not taken for numbers."""
    text = str(cell).strip()
    try:
        return float({"true": 1, "false": 0}.get(text.lower(), text))
    except ValueError:
        problem = f"is not a number: {reprlib.repr(cell)}" if text else "is missing"
        raise InputError(f"in {row_name(row)}, {name} {problem}") from None

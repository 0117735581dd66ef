"""A text table of runs: a row per cell, with its name, and a column per run."""

import csv
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd

from .._base.checks import format_values
from .._base.errors import InputError

SEPARATORS = ",\t;| "
NA_VALUES = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}
INTEGER = re.compile(r"([+-]?\d+)(?:[.,]0*)?")
SCIENTIFIC = re.compile(r"[+-]?\d(\.\d*)?[eE]\+\d\d")  # as numpy.savetxt writes even whole numbers
NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+|inf)(e[+-]?\d+)?\s?%?", re.IGNORECASE)
SUBCLUSTER = re.compile(r"(\d+(?:,\d+)*),(0|[1-9]\d*)")
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\s\x00-\x1f\u200b\ufeff]")
MAX_PREAMBLE_ROWS = 200


def _to_nfc(text: str) -> str:
    """Normalise to NFC: an accented letter can be one code point or two, and both look the same."""
    return unicodedata.normalize("NFC", text.strip())


def _fold_name(name: str) -> str:
    return _to_nfc(name).casefold()


def _read_rows(path: Path, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    with path.open(encoding="utf-8-sig", newline="") as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Decompress it, or save it as CSV UTF-8.") from None
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: a quotation mark is misplaced ({error})."
            ) from None


def _truncate_text(text: str) -> str:
    return text if len(text) <= 100 else f"{text[:100]}..."


def _find_first_cell(path: Path, folded_names: pd.Index, cell_names: pd.Index) -> tuple[str, int, int]:
    """Return the separator between a known cell name and its labels, and the row and column of that name."""
    for separator in SEPARATORS:
        rows = islice(_read_rows(path, separator, strict=False), MAX_PREAMBLE_ROWS)
        for position, (_, row) in enumerate(rows):
            names = [_fold_name(field) for field in row]
            # Past the first column, a number is a label, even if a cell has that name.
            hits = [k for k, name in enumerate(names) if name in folded_names and not (k and name.isdigit())]
            if len(row) > 1 and len(hits) == 1:
                return separator, position, hits[0]
    examples = [_truncate_text(row[0]) for _, row in islice(_read_rows(path, ",", strict=False), 3)]
    if not examples:
        raise InputError(f"{path} is empty.")
    raise InputError(
        f"No row of {path} has the name of one cell and its labels. It needs a row per cell and a column "
        f"per run. Its rows start with {format_values(examples)}, "
        f"and cells are named like {format_values(cell_names, 2)}."
    )


def _parse_header(path: Path, preamble: list[tuple[int, list[str]]], width: int) -> list[str]:
    """Titles and comments may precede the header. R omits the header of the name column."""
    headers = [
        (line, row)
        for line, row in preamble
        if sum(map(bool, row)) >= max(2, width / 2) and row[0][:1] != "#"
    ]
    if len(headers) > 1:
        raise InputError(
            f"{path}, line {headers[1][0]}: {headers[1][1][0]!r} is no cell of the data, or a second header."
        )
    if not preamble:
        return [""] * width
    line, header = headers[0] if headers else preamble[-1]
    if len(header) not in (width, width - 1):
        if headers:
            raise InputError(
                f"{path}: the header on line {line} has {len(header)} fields, but the next row {width}."
            )
        header = [""] * width
    return [name.strip() for name in ["", *header][-width:]]


def _parse_integer(label: str) -> str | None:
    if match := INTEGER.fullmatch(label):
        return str(int(match[1]))
    if SCIENTIFIC.fullmatch(label) and float(label).is_integer():
        return str(int(float(label)))
    return None


def _are_subclusters(labels: set[str]) -> bool:
    """scanpy splits the cluster "3" into "3,0", "3,1" and so on, which look like decimal commas."""
    children = defaultdict[str, set[int]](set)
    for label in labels:
        if SUBCLUSTER.fullmatch(label):
            path = label.split(",")
            for depth in range(1, len(path)):
                children[",".join(path[:depth])].add(int(path[depth]))
        elif not label.isdigit():
            return False
    return all(parent not in labels and max(ids) == len(ids) - 1 for parent, ids in children.items())


def _parse_labels(run: str, tokens: np.ndarray, texts: list[str]) -> pd.Categorical:
    unique, inverse = np.unique(tokens, return_inverse=True)
    labels = [None if (text := _to_nfc(texts[token])).casefold() in NA_VALUES else text for token in unique]
    values = {label for label in labels if label is not None}
    numbers = {label: number for label in values if (number := _parse_integer(label))}
    if len(numbers) == len(values):
        labels = [None if label is None or numbers[label] == "-1" else numbers[label] for label in labels]
    elif all(map(NUMBER.fullmatch, values)) and not _are_subclusters(values):
        raise InputError(
            f"The column {run!r} holds measurements such as "
            f"{format_values(sorted(values - numbers.keys()), 3)}, so it is not a run. "
            "Drop it, or if these are labels, put a letter before them."
        )
    elif len({INVISIBLE.sub("", numbers.get(label, label)).casefold() for label in values}) < len(values):
        raise InputError(
            f"The run {run!r} spells a label in two ways, among {format_values(sorted(values))}. Unify them."
        )
    elif errors := [label for label in values if re.fullmatch(r"#[A-Z/0]+[!?]|#+", label)]:
        raise InputError(
            f"The run {run!r} holds the spreadsheet error {format_values(errors)}. Put a label or NA there."
        )
    if len(values) == 1 and not numbers and len(unique) == 1:
        raise InputError(
            f"The column {run!r} says {format_values(values)} for every cell, so it is not a run. Drop it."
        )
    if len(values) > max(20, 0.9 * len(tokens)):
        raise InputError(
            f"The column {run!r} has a distinct value for nearly every cell, so it is not a run. Drop it."
        )
    return pd.Categorical(labels)[inverse]


def read_runs_table(path: Path, cell_names: pd.Index) -> pd.DataFrame:
    folded = cell_names.map(_fold_name)
    separator, n_preamble, name_column = _find_first_cell(path, folded, cell_names)
    rows = _read_rows(path, separator)
    preamble = list(islice(rows, n_preamble))
    cells = []
    width = 0
    tokens = array("i")
    token_ids = defaultdict[str, int](count().__next__)
    for line, row in rows:
        if row[0].startswith("#") and _fold_name(row[0]) not in folded:
            continue
        if len(row) != (width := width or len(row)):
            raise InputError(
                f"{path}, line {line}: {len(row)} fields where the first cell has {width}. Fix or remove it."
            )
        cells.append(row.pop(name_column).strip())
        tokens.extend(map(token_ids.__getitem__, row))
    index = pd.Index(cells)
    texts = list(token_ids)
    if folded.is_unique:  # then letter case does not distinguish any two cells
        positions = folded.get_indexer(index.map(_fold_name))
        index = index.where(positions < 0, cell_names[positions])
    names = _parse_header(path, preamble, width)
    columns = {}
    del names[name_column]
    for position, (name, column) in enumerate(
        zip(names, np.reshape(tokens, (len(cells), -1)).T, strict=True)
    ):
        if name_column and not position and not name:  # R's row numbers
            continue
        labels = _parse_labels(name or str(position + 1), column, texts)
        if name or len(labels.categories):  # spreadsheets export empty columns
            columns[position] = labels
    return pd.DataFrame(columns, index).rename(columns=lambda position: names[position] or str(position + 1))

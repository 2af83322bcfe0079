"""Writes a table in the format that its file's extension names."""

import csv
import gzip
import io
import itertools
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from vae_tf.errors import InputError
from vae_tf.schema.text import FORMULA, as_text

from ..dataset import decoded
from ..folders import whole_file

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
FORMATS = (*SEPARATORS, ".csv.gz", ".tsv.gz", ".parquet", ".jsonl", ".npy")
# A signed number or a lone sign starts like a formula, and is none.
_SIGNED_NUMBER = r"^[+-] ?[$€£¥]?[\d.,' ]*([eE][+-]?\d+)? ?[%$€£¥]?$"


def format_of(file: Path) -> str:
    """Also checks that the file can be written, before any work is done."""
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file, like {file / 'out.csv'}")
    for extension in FORMATS:
        if file.name.lower().endswith(extension):
            return extension.removesuffix(".gz")
    raise InputError(f"cannot write {file}: its name must end in {', '.join(FORMATS)}")


def is_text(file: Path) -> bool:
    return format_of(file) in SEPARATORS


def write_table(
    frames: Iterable[pd.DataFrame], file: Path, row_shape: tuple[int, ...] | None = None
) -> int:
    """Returns the number of rows. In an array, a row with the values for `row_shape` gets it."""
    extension, rows = format_of(file), 0

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += len(frame)
            yield frame

    file.parent.mkdir(parents=True, exist_ok=True)
    opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
    with whole_file(file) as partial, opener(partial, "wb") as sink:
        if extension in SEPARATORS:
            _write_text(counted(), sink, SEPARATORS[extension])
        elif extension == ".parquet":
            _write_parquet(counted(), sink)
        elif extension == ".npy":
            write_array((_numbers(frame, row_shape) for frame in counted()), sink)
        else:
            for row in (row for frame in counted() for row in _to_arrow(frame).to_pylist()):
                sink.write(f"{json.dumps(row, ensure_ascii=False, default=str)}\n".encode())
    return rows


def write_array(parts: Iterable[np.ndarray], sink: IO[bytes]) -> int:
    """NumPy leaves room in a header for the first axis to grow."""
    rows = 0
    for part in parts:
        header = {"descr": part.dtype.str, "fortran_order": False}
        rows += len(part)
        sink.seek(0)
        np.lib.format.write_array_header_1_0(sink, header | {"shape": (rows, *part.shape[1:])})
        sink.seek(0, io.SEEK_END)
        sink.write(part.tobytes())
    return rows


def _numbers(frame: pd.DataFrame, row_shape: tuple[int, ...] | None) -> np.ndarray:
    if others := list(frame.select_dtypes(exclude=["number", "bool"])):
        raise InputError(
            f"a .npy file cannot hold the column {others[0]!r}; write .csv or .parquet"
        )
    is_single = (frame.dtypes == np.float32).all()
    rows = frame.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)
    if row_shape and math.prod(row_shape) == rows.shape[1]:
        return rows.reshape(-1, *row_shape)
    return rows


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    """A column that is empty so far can only turn out to be text."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    columns = [
        cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells for cells in table
    ]
    return decoded(pa.table(columns, names=table.column_names))


def _write_parquet(frames: Iterator[pd.DataFrame], sink: IO[bytes]) -> None:
    tables = map(_to_arrow, frames)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(sink, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.select(first.column_names).cast(first.schema))


def _write_text(frames: Iterator[pd.DataFrame], sink: IO[bytes], separator: str) -> None:
    names: list[str] = []
    for table in map(_to_arrow, frames):
        if not names:
            names, header = table.column_names, io.StringIO()
            safe = _without_formulas(pa.array(names)).to_pylist()
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(safe)
            sink.write(header.getvalue().encode())
        flat = (as_text(c) if pa.types.is_nested(c.type) else c for c in table.select(names))
        columns = [_without_formulas(cells) for cells in flat]
        # Arrow quotes either all text or none. A lone empty cell would read as an empty line.
        needs_quotes = len(names) == 1 or any(
            pc.any(pc.match_substring_regex(cells, f'["\r\n{separator}]')).as_py()
            for cells in columns
            if _holds_text(cells)
        )
        quoting = "needed" if needs_quotes else "none"
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style=quoting
        )
        pyarrow.csv.write_csv(pa.table(columns, names=names), sink, options)


def _holds_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _without_formulas(cells: pa.Array) -> pa.Array:
    """An apostrophe in front, as spreadsheets mark text. Our readers take it off again."""
    if not _holds_text(cells):
        return cells
    is_risky = pc.match_substring_regex(cells, f"^{FORMULA}")
    if not pc.any(is_risky).as_py():
        return cells
    is_formula = pc.and_not(is_risky, pc.match_substring_regex(cells, _SIGNED_NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)

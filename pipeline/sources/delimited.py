"""Delimited text. DuckDB finds the separator and Arrow reads the cells, all of them as text."""

import csv
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv

from vae_tf.errors import InputError

from .base import BLOCK_BYTES, Request, reading_as
from .layout import HEAD_ROWS, Layout, find_layout
from .text_files import HEAD_BYTES, find_encoding, is_packed, lines_of, open_text, wrong_encoding

SPACES = " "
# Stands in for the separator of a file with one column.
_UNIT_SEPARATOR = "\x1f"
_PARSED_BYTES = 2**20
_LOOSE_CELLS = 200_000

# The default is too low for a column of whole documents.
csv.field_size_limit(max(csv.field_size_limit(), _PARSED_BYTES))


def read_delimited(file: Path, request: Request) -> Iterator[pa.Table]:
    with reading_as("delimited text", file, csv.Error, duckdb.Error):
        encoding = find_encoding(file, request)
        try:
            yield from _read(file, encoding, request)
        except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise wrong_encoding(file, encoding) from error
            if re.search("straddling object|field limit", str(error)):
                raise InputError(
                    f"{file} has a row of over {_PARSED_BYTES // 2**20} MiB, which is the limit. "
                    "Look for an unclosed quote, or save the table as Parquet."
                ) from error
            raise


def _read(file: Path, encoding: str, request: Request) -> Iterator[pa.Table]:
    with open_text(file, encoding) as stream:
        lines = _head(lines_of(stream, file))
    if not any(line.strip() for line in lines):
        raise InputError(f"{file} is empty.")
    if re.match(r'\s*(\{\s*"|\[\s*\{|<[!?]|<html|%PDF)', lines[0]):
        raise InputError(
            f"{file} is no delimited text: it starts with {lines[0][:30].strip()!r}. Give it the "
            "extension that fits its content."
        )
    separator = request.config.separator or _find_separator(lines, file, request)
    grid, ends = zip(*_parse(lines, separator), strict=True)
    layout = find_layout(grid, file.name, request)
    skip = ends[layout.start - 1] if layout.start else 0
    # Arrow knows neither runs of spaces nor a space before an opening quote.
    if separator == SPACES or any(f'{separator} "' in line for line in lines):
        tables = _read_loose(file, encoding, separator, skip, layout)
    else:
        tables = _read_fast(file, encoding, separator, skip, layout, grid[layout.start :])
    kept = [position for position in range(len(layout.names)) if position not in layout.unused]
    last_cell = ""
    for table in tables:
        for position in layout.unused:
            if any(cell.strip() for cell in table.column(position).unique().to_pylist()):
                raise InputError(
                    f"{file}: column {position + 1} has values but no name. Name it in the header."
                )
        last_cell = table.columns[-1][-1].as_py() if len(table) else last_cell
        yield table.select(kept)
    # In any other column, such a quote leaves its row with too few cells.
    first, *swallowed = last_cell.strip().splitlines() or [""]
    if swallowed and all(line.count(separator) >= len(layout.names) - 1 for line in swallowed):
        raise InputError(
            f"{file}: the quote before {first[:60]!r} is never closed, so the {len(swallowed):,} "
            "line(s) below it would be one cell. Close or delete it."
        )


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in itertools.islice(lines, HEAD_ROWS):
        head.append(line)
        if (size := size + len(line)) > HEAD_BYTES and len(head) > 2:
            break
    return head


def _find_separator(lines: list[str], file: Path, request: Request) -> str:
    filled = [line for line in lines if line.strip()]
    # No extension may be fetched or loaded behind the user's back.
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as database:
        head = Path(folder, "head.csv")
        # Without quoted text, in which a cut or a stray separator would mislead.
        head.write_text(re.sub(r'"[^"]*("|\Z)', "x", "".join(filled)), encoding="utf-8")
        [(separator, columns)] = database.execute(
            "SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar = true, "
            "null_padding = true, quote = '', escape = '', comment = '', max_line_size = ?)",
            [str(head), 8 * HEAD_BYTES],
        ).fetchall()
    last = filled[-20:]
    if separator == "," and not any(re.search(r"\D,|,\D", line) for line in last):
        # Commas that only ever stand between digits may be decimal commas.
        separator = next((mark for mark in ";\t|" if all(mark in line for line in last)), ",")
        if (
            separator == ","
            and "," not in filled[0]
            and columns == 2
            and len(filled[0].split()) < 3
        ):
            columns = 1
    if columns == 1:
        words = [line.split() for line in last]
        is_aligned = all(len(row) > 1 and any(map(_is_numeral, row)) for row in words[1:])
        separator = SPACES if is_aligned and len(words[0]) > 1 else _UNIT_SEPARATOR
    if separator not in (",", _UNIT_SEPARATOR):
        request.findings.guess(f"{file.name}: separated by {separator!r}", "separator")
    return separator


def _is_numeral(word: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", word, re.IGNORECASE) is not None


def _parse(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row, and the number of its last line."""
    if separator == SPACES:
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((row, reader.line_num) for row in reader)


def _read_fast(
    file: Path,
    encoding: str,
    separator: str,
    skip: int,
    layout: Layout,
    head: tuple[list[str], ...],
) -> Iterator[pa.Table]:
    width = len(layout.names)
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if _is_filler(row.text, separator):
            return "skip"
        ragged.append(row)
        return "error"

    # Repetitive columns are far cheaper to convert, and to store, as dictionaries.
    full = [row for row in head if len(row) == width]
    repeats = [2 * len({row[position] for row in full}) < len(full) for position in range(width)]
    types = [pa.dictionary(pa.int32(), pa.string()) if often else pa.string() for often in repeats]
    try:
        with pyarrow.csv.open_csv(
            pa.input_stream(str(file), compression="gzip" if is_packed(file) else None),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=max(_PARSED_BYTES, 1000 * width),
                skip_rows=skip,
                column_names=layout.names,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict(zip(layout.names, types, strict=True))),
        ) as reader:
            batches, size = [], 0
            for batch in reader:
                batches.append(batch)
                size += batch.get_total_buffer_size()
                if size >= BLOCK_BYTES:
                    yield pa.Table.from_batches(batches)
                    batches, size = [], 0
            yield pa.Table.from_batches(batches, reader.schema)
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise _ragged(file, row.number, row.actual_columns, width, row.text) from error
        # A file that ends with its header gives no rows, which the caller reports.
        if not re.search("Empty CSV|Could not skip initial", str(error)):
            raise


def _read_loose(
    file: Path, encoding: str, separator: str, skip: int, layout: Layout
) -> Iterator[pa.Table]:
    width = len(layout.names)
    with open_text(file, encoding) as stream:
        parsed = _parse(itertools.islice(lines_of(stream, file), skip, None), separator)

        def is_data(row: list[str], line: int) -> bool:
            if len(row) != width and not _is_filler("".join(row), separator):
                raise _ragged(file, skip + line, len(row), width, separator.join(row))
            return len(row) == width

        rows = (row for row, line in parsed if is_data(row, line))
        while block := list(itertools.islice(rows, max(1, _LOOSE_CELLS // width))):
            yield pa.table(list(map(pa.array, zip(*block, strict=True))), names=layout.names)


def _is_filler(line: str, separator: str) -> bool:
    """Spaces, bare separators, the end-of-file mark of DOS, or the end of a code fence."""
    return not line.strip(separator + " \t\r\n\0\x1a`")


def _ragged(file: Path, line: int | None, found: int, width: int, content: str) -> InputError:
    return InputError(
        f"{file}, line {line}: {found} cells where the other rows have {width} "
        f"({content[:60]!r}). The file may be cut short, or a cell may hold an unquoted separator "
        "or an unclosed quote. Correct or delete the line, or set data.separator."
    )

"""Table files, one or many, and DataFrames."""

import datetime
import itertools
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vae_tf.errors import InputError
from vae_tf.schema import cells, text

from .base import BLOCK_BYTES, Block, Request, TableSource, check_loadable, check_width, reading_as
from .delimited import read_delimited
from .layout import HEAD_ROWS, find_layout
from .text_files import find_encoding, lines_of, open_text, unpacked_size, wrong_encoding

_CELLS_PER_BLOCK = BLOCK_BYTES // 8
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totaal|итого|合计|合計):?", re.IGNORECASE)


def open_tables(name: str, files: list[Path], request: Request) -> TableSource:
    def blocks() -> Iterator[Block]:
        first: Block | None = None
        for file in files:
            read = READERS[extension(file)]
            tables = read(file, request)
            if not request.keep_every_row and read not in (read_parquet, read_json):
                tables = _without_padding(tables, file, request)
            for block in _numbered(str(file), tables):
                first = first or block
                yield _with_columns_of(first, block)

    return TableSource(name, blocks)


def open_frame(name: str, frame: pd.DataFrame) -> TableSource:
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = text.column_names(frame.columns)
    check_width(len(names), name)
    step = _block_rows(len(names))

    def tables() -> Iterator[pa.Table]:
        for start in range(0, len(frame), step):
            part = frame.iloc[start : start + step]
            yield pa.table([text.to_arrow(values) for _, values in part.items()], names=names)

    return TableSource(name, lambda: _numbered(name, tables()), len(frame))


def extension(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _block_rows(columns: int) -> int:
    return max(100, _CELLS_PER_BLOCK // max(columns, 1))


def _numbered(origin: str, tables: Iterable[pa.Table]) -> Iterator[Block]:
    rows = 0
    for table in tables:
        if len(table):
            yield Block(origin, rows, table)
            rows += len(table)
    if not rows:
        raise InputError(f"{origin} has no rows of data.")


def _with_columns_of(first: Block, block: Block) -> Block:
    names, found = first.cells.column_names, block.cells.column_names
    if names == found:
        return block
    matches = text.match_names(names, found)
    if odd := sorted({*names} - {*matches} | {*found} - {*matches.values()}):
        raise InputError(
            f"{first.origin} and {block.origin} do not have the same columns: only one of them "
            f"has {cells.quoted(odd)}. Name one file, or use a pattern such as 'folder/part*.csv'."
        )
    ordered = block.cells.select([matches[name] for name in names]).rename_columns(names)
    return Block(block.origin, block.first_row, ordered)


def _without_padding(
    tables: Iterable[pa.Table], file: Path, request: Request
) -> Iterator[pa.Table]:
    """Without the empty rows and the last row of totals that spreadsheets collect."""
    last = None
    for table in filter(len, map(_without_empty_rows, tables)):
        if last is not None:
            yield last
        last = table
    if last is None:
        return
    for column in last.columns:
        *above, word = text.as_text(text.contiguous(column[-HEAD_ROWS:])).to_pylist()
        if word:
            if _TOTAL.fullmatch(word) and word not in above:
                request.findings.note(f"{file.name}: the last row, {word!r}, is left out.")
                last = last[:-1]
            break
    yield last


def _without_empty_rows(table: pa.Table) -> pa.Table:
    is_empty = None
    for column in table.columns:
        is_blank = pc.equal(text.as_text(text.contiguous(column)), "")
        is_empty = is_blank if is_empty is None else pc.and_(is_empty, is_blank)
        if not is_empty.true_count:
            return table
    return table.filter(pc.invert(is_empty))


def read_parquet(file: Path, request: Request) -> Iterator[pa.Table]:
    import pyarrow.parquet

    # Spark and Hive keep a partitioning column in folder names such as `year=2024`.
    partitions = dict(part.split("=", 1) for part in file.parent.parts if "=" in part)
    with (
        reading_as("Parquet", file),
        pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False) as parquet,
    ):
        width = len(parquet.schema_arrow)
        check_width(width, file)
        for batch in parquet.iter_batches(_block_rows(width)):
            table = pa.table(batch.columns, names=text.column_names(batch.schema.names))
            for name in partitions.keys() - set(table.column_names):
                table = table.append_column(name, pa.repeat(partitions[name], len(table)))
            # pandas stores the unnamed index of a filtered frame as a column.
            yield table.select([name for name in table.column_names if name != "__index_level_0__"])


def read_json(file: Path, request: Request) -> Iterator[pa.Table]:
    with reading_as("JSON", file):
        encoding = find_encoding(file, request)
        try:
            # Records may leave out any key, so the columns are known only after a first pass.
            keys = list({key: None for record in _records(file, encoding) for key in record})
            check_width(len(keys), file)
            records = _records(file, encoding)
            while block := list(itertools.islice(records, _block_rows(8 * len(keys)))):
                columns = [[_flat(record.get(key)) for record in block] for key in keys]
                yield pa.table(list(map(text.to_arrow, columns)), names=text.column_names(keys))
        except UnicodeError as error:
            raise wrong_encoding(file, encoding) from error


def _records(file: Path, encoding: str) -> Iterator[dict[str, Any]]:
    with open_text(file, encoding) as stream:
        lines: Iterable[str] = lines_of(stream, file)
        if stream.read(100).lstrip().startswith("["):
            check_loadable(unpacked_size(file), file, "Save it as JSON Lines.")
            stream.seek(0)
            lines = [stream.read()]
        stream.seek(0)
        for number, line in enumerate(lines):
            try:
                parsed = json.loads(line) if line.strip() else []
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{file}, line {number + min(error.lineno, len(line.splitlines()))}: not valid "
                    f"JSON ({error.msg}). Give one whole object a line, or one list of objects."
                ) from error
            for record in parsed if isinstance(parsed, list) else [parsed]:
                if not isinstance(record, dict):
                    raise InputError(f"{file}, line {number + 1}: each row must be a JSON object.")
                yield record


def _flat(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def read_workbook(file: Path, request: Request) -> Iterator[pa.Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with reading_as("a workbook", file, CalamineError):
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
            check_loadable(size, file, "Save the sheet as CSV.")
        with file.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        names, wanted = workbook.sheet_names, request.config.sheet
        if wanted is not None and wanted not in names and (len(names) > 1 or not request.expected):
            raise InputError(f"{file} has no sheet {wanted!r}. It has {cells.quoted(names)}.")
        if wanted in names:
            sheet = workbook.get_sheet_by_name(str(wanted))
        else:
            shown = [
                s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            sheets = map(workbook.get_sheet_by_name, shown or names)
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
            if len(names) > 1:
                request.findings.guess(f"{file.name}: the largest sheet, {sheet.name!r}", "sheet")
        rows = sheet.iter_rows() if sheet.height else iter([])
        head = list(itertools.islice(rows, HEAD_ROWS))
        grid = [[text.cell_text(cell) or "" for cell in row] for row in head]
        layout = find_layout(grid, file.name, request)
        data = itertools.chain(head[layout.start :], rows)
        while block := list(itertools.islice(data, _block_rows(8 * len(layout.names)))):
            named = zip(layout.names, zip(*block, strict=True), strict=True)
            yield pa.table(
                {
                    name: text.to_arrow([_sheet_cell(cell) for cell in column])
                    for position, (name, column) in enumerate(named)
                    if position not in layout.unused
                }
            )


def _sheet_cell(cell: object) -> object:
    """Sheets store every number as a float, and a time at midnight as a date."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if cell == "" else cell


READERS: dict[str, Callable[[Path, Request], Iterator[pa.Table]]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), read_delimited),
    **dict.fromkeys((".txt", ".data", ".dat", ".test", ".train"), read_delimited),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), read_workbook),
}

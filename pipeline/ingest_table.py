"""Ingest of a table: spool its cells, fit the schema on a sample, then convert and split."""

import difflib
import os
import shutil
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.schema import Column, Table, cells, text

from . import splits
from .column_kinds import ColumnFitter, describe_values
from .data_config import DataConfig
from .dataset import Split, read_shard, shard_file, write_shard
from .shards import ShardWriter, Written, check_room
from .sources.base import Block, Request, TableSource
from .sources.reading import Converter, converters
from .sources.spellings import Content, find_contents

MIN_ROWS = 10
SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 5_000_000
MAX_WORKERS = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Spooled:
    """A block on disk. Parsing costs most, so the source is parsed once and read from here."""

    file: Path
    origin: str
    first_row: int
    # Of its rows in the whole source.
    positions: range

    def load(self) -> Block:
        return Block(self.origin, self.first_row, read_shard(self.file))


def ingest_table(
    source: TableSource, request: Request, seed: int, writer: ShardWriter, test_given: bool
) -> Written:
    spool, config = _spool(source, request, writer.folder / "spool")
    request = replace(request, config=config)
    rows = spool[-1].positions.stop
    if rows < MIN_ROWS:
        raise InputError(f"{source.name} has {rows} row(s); training needs {MIN_ROWS} or more.")
    label = source.label or config.label
    names = spool[0].load().cells.column_names
    key_name = config.split_by_time or config.split_by_group
    skipped = {label, source.factors, *config.ignore}
    wanted = [name for name in names if name not in skipped or name == key_name]
    positions, sample = _sample(spool, wanted, seed)
    table = Table(columns=(), missing=config.missing, not_missing=config.not_missing)
    # A date that is only an ID or a group need not be understood.
    unread = {config.id, config.split_by_group} - {config.split_by_time, *config.kinds}
    contents = find_contents({n: c for n, c in sample.items() if n not in unread}, table, request)

    key_of = _key_function(contents, table, config, names, seed)
    sizes = splits.held_out_sizes(rows, config, splits.MAX_VALIDATION_ROWS, test_given)
    keys = _in_parallel(lambda part: key_of(part.load(), np.asarray(_array(part.positions))), spool)
    borders = splits.Borders.find(keys, sizes, key_name or "row")
    trains = borders.assign(key_of(Block(source.name, 0, pa.table(sample)), positions))["train"]

    fitter = ColumnFitter(table, request, rows, may_leave_out=source.array_shape is None)
    roles = {key_name: "the splits follow it", config.id: "named as the ID"}

    def fit(name: str) -> tuple[Column, str | None]:
        if name in roles and (name == config.id or name not in config.kinds):
            return Column(name=name, kind="id", numeric=False), roles[name]
        return fitter.fit(name, sample[name].filter(trains), contents[name])

    fitted = [fit(name) for name in names if name not in skipped]
    left_out = {column.name: f"{column.kind}, {why}" for column, why in fitted if why}
    table = _assemble(table, [column for column, _ in fitted], source, config, left_out)
    modelled = [column.name for column in table.modelled]
    converter = Converter(table, modelled, table.id_column, label, source.factors)

    def convert(part: Spooled) -> dict[Split, pa.Table]:
        block = part.load()
        shard = converter.convert(block, part.positions.start)
        masks = borders.assign(key_of(block, _array(part.positions)))
        return {split: shard.filter(mask) for split, mask in masks.items() if mask.any()}

    for part, shards in zip(spool, _in_parallel(convert, spool), strict=True):
        for split, shard in shards.items():
            writer.add(split, shard)
        part.file.unlink()
    shutil.rmtree(writer.folder / "spool")
    columns = [
        {
            "name": c.name,
            "kind": c.kind,
            "missing_rate": c.missing_rate,
            "values": describe_values(c),
        }
        for c in table.modelled
    ]
    ignored = dict.fromkeys(config.ignore, "ignored as asked")
    details: dict[str, Any] = {"columns": columns, "left_out": left_out | ignored}
    return Written(table, table.id_column or "row", label, details)


def ingest_test_table(
    source: TableSource, table: Table, request: Request, writer: ShardWriter
) -> None:
    """A given test set is read like any later input."""
    unseen: dict[str, Counter[str]] = {}
    position = 0
    for block, converter in converters(source, table, request, writer.label_values):
        shard = converter.convert(block, position)
        position += len(shard)
        writer.add("test", shard)
        known = {
            c.name: (str(n), c.categories) for n, c in enumerate(table.modelled) if not c.numeric
        }
        if converter.label and writer.label_values:
            known[converter.label] = ("label", tuple(writer.label_values))
        for name, (field, categories) in known.items():
            values = shard[field].cast(pa.string())
            others = values.filter(
                pa.compute.invert(pa.compute.is_in(values, pa.array(["", *categories])))
            )
            counts = unseen.setdefault(name, Counter())
            for counted in others.value_counts().to_pylist():
                # A few examples are enough, and keep memory flat.
                is_listed = counted["values"] in counts or len(counts) < 100
                counts[counted["values"] if is_listed else ""] += counted["counts"]
    for name, counts in unseen.items():
        if counts:
            examples = cells.quoted([value for value, _ in counts.most_common(3) if value])
            request.findings.note(
                f"{name}: {counts.total():,} of {position:,} test rows have values that are rare "
                f"or absent in training, such as {examples}."
            )


def _array(positions: range) -> np.ndarray:
    return np.arange(positions.start, positions.stop)


def _spool(source: TableSource, request: Request, folder: Path) -> tuple[list[Spooled], DataConfig]:
    spool: list[Spooled] = []
    config, rows = request.config, 0

    def planned() -> Iterator[tuple[Block, Spooled]]:
        nonlocal config, rows
        for number, block in enumerate(source.blocks()):
            if number == 0:
                config = _with_source_names(config, block, source)
            positions = range(rows, rows := rows + len(block.cells))
            yield (
                block,
                Spooled(shard_file(folder, number), block.origin, block.first_row, positions),
            )

    def write(item: tuple[Block, Spooled]) -> Spooled:
        block, part = item
        check_room(folder.parent, block.cells.get_total_buffer_size())
        write_shard(block.cells.combine_chunks(), part.file)
        return part

    spool.extend(_in_parallel(write, planned()))
    return spool, config


def _with_source_names(config: DataConfig, block: Block, source: TableSource) -> DataConfig:
    """The config with each column that it names spelled as in the source."""
    names = block.cells.column_names

    def resolve(name: str | None, setting: str) -> str | None:
        if name is None or (name == "row" and setting == "split_by_time" and name not in names):
            return name
        if found := text.match_names([name], names):
            return found[name]
        close = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {cells.quoted(names)}."
        raise InputError(f"{source.name} has no column {name!r} (data.{setting}). {hint}")

    single = ("label", "id", "split_by_time", "split_by_group")
    update: dict[str, Any] = {key: resolve(getattr(config, key), key) for key in single}
    update["ignore"] = tuple(resolve(name, "ignore") for name in config.ignore)
    update["kinds"] = {resolve(name, "kinds"): kind for name, kind in config.kinds.items()}
    if isinstance(formats := config.date_format, dict):
        update["date_format"] = {resolve(name, "date_format"): formats[name] for name in formats}
    return config.model_copy(update=update)


def _sample(
    spool: list[Spooled], names: list[str], seed: int
) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """Random rows in the source's order, and their positions."""
    rows = spool[-1].positions.stop
    size = min(SAMPLE_ROWS, max(2_000, SAMPLE_CELLS // max(len(names), 1)))
    generator = np.random.default_rng(seed % 2**64)
    positions, parts = [], []
    for part in spool:
        chosen = np.flatnonzero(generator.random(len(part.positions)) < size / rows)
        positions.append(chosen + part.positions.start)
        parts.append(part.load().cells.select(names).take(chosen))
    columns = {name: _joined([text.contiguous(part[name]) for part in parts]) for name in names}
    return np.concatenate(positions), columns


def _joined(parts: list[pa.Array]) -> pa.Array:
    """Files, and blocks of JSON or of a sheet, may give one column different types."""
    types = {part.type for part in parts} - {pa.null()}
    if len(types) > 1:
        if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
            return pa.concat_arrays([part.cast(pa.float64(), safe=False) for part in parts])
        return pa.concat_arrays([text.as_text(part) for part in parts])
    kind = types.pop() if types else pa.string()
    return pa.concat_arrays([part.cast(kind) for part in parts])


def _key_function(
    contents: dict[str, Content], table: Table, config: DataConfig, names: list[str], seed: int
) -> Callable[[Block, np.ndarray], np.ndarray]:
    """What gives rows their keys for `splits`, from their cells and positions."""
    if (group := config.split_by_group) is not None:

        def group_keys(block: Block, positions: np.ndarray) -> np.ndarray:
            groups = text.as_text(text.contiguous(block.cells[group])).dictionary_encode()
            distinct = groups.dictionary.to_numpy(zero_copy_only=False)
            return splits.random_keys(distinct, seed)[groups.indices.to_numpy()]

        return group_keys
    if (time := config.split_by_time) is None:
        return lambda block, positions: splits.random_keys(positions, seed)
    if time not in names:
        return lambda block, positions: positions.astype(np.float64)
    content = contents[time]
    if content.holds == "words":
        raise InputError(
            f"Column {time!r} (data.split_by_time) holds neither dates nor numbers. Set "
            "data.date_format, or split by 'row' if the rows are in time order."
        )
    kind = "date" if content.holds == "dates" else "continuous"
    column = Column(name=time, kind=kind, numeric=True, spelling=content.spelling)

    def time_keys(block: Block, positions: np.ndarray) -> np.ndarray:
        times = text.contiguous(block.cells[time])
        return cells.conform_column(times, column, table, block.origin, block.first_row).to_numpy()

    return time_keys


def _assemble(
    table: Table,
    columns: list[Column],
    source: TableSource,
    config: DataConfig,
    left_out: dict[str, str],
) -> Table:
    if not any(column.is_modelled and column.kind != "constant" for column in columns):
        reasons = "".join(
            f" {name!r} is left out ({why})." for name, why in list(left_out.items())[:3]
        )
        raise InputError(
            f"{source.name} has no column that varies and can be modelled.{reasons} Check the "
            "file, data.separator and data.kinds."
        )
    split_columns = (config.split_by_time, config.split_by_group)
    ids = sorted(
        (c.name for c in columns if c.kind == "id"), key=lambda name: name in split_columns
    )
    id_column = config.id or next((name for name in ids if name != config.split_by_group), None)
    is_whole = source.array_shape and sum(c.is_modelled for c in columns) == np.prod(
        source.array_shape
    )
    shape = source.array_shape if is_whole else None
    return table.model_copy(
        update={"columns": tuple(columns), "id_column": id_column, "array_shape": shape}
    )


def _in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, with a few items in flight. Arrow and NumPy release the interpreter's lock."""
    workers = min(MAX_WORKERS, os.cpu_count() or 1)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)

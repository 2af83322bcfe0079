"""Ingest of a table: spool its cells, fit the schema on a sample, then convert and split."""

import difflib
import itertools
import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vae_tf.errors import InputError
from vae_tf.parallel import in_parallel
from vae_tf.schema import Column, Kind, Table, cells, text

from . import splits
from .column_kinds import ColumnFitter
from .data_config import DataConfig
from .dataset import Split
from .shards import ShardWriter, Written
from .sources.base import Block, Request, TableSource
from .sources.conversion import Converter, converters
from .sources.spellings import Content, find_contents
from .spool import Spooled, sample_rows, write_spool
from .summary import column_facts

MIN_ROWS = 10
_MAX_LISTED_VALUES = 100

# Gives rows their keys for `splits`, from their cells and their positions in the source.
KeyFunction = Callable[[Block, np.ndarray], np.ndarray]


def ingest_table(
    source: TableSource, request: Request, seed: int, writer: ShardWriter, test_given: bool
) -> Written:
    blocks = source.blocks()
    first = next(blocks)
    names = first.cells.column_names
    config = _with_source_names(request.config, names, source.name)
    request = replace(request, config=config)
    spool = write_spool(itertools.chain([first], blocks), writer.folder / "spool")
    rows = spool[-1].stop
    if rows < MIN_ROWS:
        raise InputError(f"{source.name} has {rows} row(s); training needs {MIN_ROWS} or more.")

    label = source.label or config.label
    key_name = config.split_by_time or config.split_by_group
    apart = {label, source.factors, *config.ignore}
    described = [name for name in names if name not in apart]
    sampled = [name for name in names if name not in apart or name == key_name]
    positions, sample = sample_rows(spool, sampled, seed)
    roles = {config.id: "named as the ID"}
    if key_name not in config.kinds:
        roles.setdefault(key_name, "the splits follow it")
    # Spellings belong to the file, so all rows may show them. Distributions are fitted below.
    table = Table(columns=(), missing=config.missing, not_missing=config.not_missing)
    parsed = {n: sample[n] for n in sample if n not in roles or n == config.split_by_time}
    contents = find_contents(parsed, table, request)

    key_of = _key_function(contents, table, config, seed)
    sizes = splits.held_out_sizes(rows, config, splits.MAX_VALIDATION_ROWS, test_given)
    keys = in_parallel(lambda part: key_of(part.load(), part.positions()), spool)
    borders = splits.Borders.find(keys, sizes, key_name or "row")
    is_train = borders.assign(key_of(Block(source.name, 0, pa.table(sample)), positions))["train"]

    fitter = ColumnFitter(table, request, rows, may_leave_out=source.array_shape is None)

    def fit(name: str) -> tuple[Column, str | None]:
        if name in roles:
            return Column(name=name, kind="id", numeric=False), roles[name]
        return fitter.fit(name, sample[name].filter(is_train), contents[name])

    fitted = list(in_parallel(fit, described))
    left_out = {column.name: f"{column.kind}, {why}" for column, why in fitted if why}
    left_out |= dict.fromkeys(config.ignore, "ignored as asked")
    table = _with_columns(table, [column for column, _ in fitted], source, config, left_out)
    modelled = [column.name for column in table.modelled]
    converter = Converter(table, modelled, table.id_column, label, source.factors)
    _write_splits(spool, converter, key_of, borders, writer)
    details = {"columns": list(map(column_facts, table.modelled)), "left_out": left_out}
    return Written(table, table.id_column or "row", label, details)


def _write_splits(
    spool: list[Spooled],
    converter: Converter,
    key_of: KeyFunction,
    borders: splits.Borders,
    writer: ShardWriter,
) -> None:
    def convert(part: Spooled) -> dict[Split, pa.Table]:
        block = part.load()
        shard = converter.convert(block, part.start)
        masks = borders.assign(key_of(block, part.positions()))
        part.file.unlink()
        return {split: shard.filter(mask) for split, mask in masks.items()}

    for shards in in_parallel(convert, spool):
        for split, shard in shards.items():
            writer.add(split, shard)
    shutil.rmtree(spool[0].file.parent)


def _with_source_names(config: DataConfig, names: list[str], source: str) -> DataConfig:
    """The config with each column that it names spelled as in the source."""

    def resolve(name: str | None, setting: str) -> str | None:
        if name is None or (name == "row" and setting == "split_by_time" and name not in names):
            return name
        if found := text.match_names([name], names):
            return found[name]
        close = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {cells.quoted(names)}."
        raise InputError(f"{source} has no column {name!r} (data.{setting}). {hint}")

    single = ("label", "id", "split_by_time", "split_by_group")
    update: dict[str, Any] = {key: resolve(getattr(config, key), key) for key in single}
    update["ignore"] = tuple(resolve(name, "ignore") for name in config.ignore)
    update["kinds"] = {resolve(name, "kinds"): kind for name, kind in config.kinds.items()}
    if isinstance(formats := config.date_format, dict):
        update["date_format"] = {resolve(name, "date_format"): formats[name] for name in formats}
    return config.model_copy(update=update)


def _key_function(
    contents: dict[str, Content], table: Table, config: DataConfig, seed: int
) -> KeyFunction:
    if (group := config.split_by_group) is not None:

        def group_keys(block: Block, positions: np.ndarray) -> np.ndarray:
            groups = text.as_text(text.contiguous(block.cells[group])).dictionary_encode()
            distinct = groups.dictionary.to_numpy(zero_copy_only=False)
            return splits.random_keys(distinct, seed)[groups.indices.to_numpy()]

        return group_keys
    if (time := config.split_by_time) is None:
        return lambda block, positions: splits.random_keys(positions, seed)
    if time not in contents:
        return lambda block, positions: positions.astype(np.float64)
    content = contents[time]
    if content.holds == "words":
        raise InputError(
            f"Column {time!r} (data.split_by_time) holds neither dates nor numbers. Set "
            "data.date_format, or split by 'row' if the rows are in time order."
        )
    kind: Kind = "date" if content.holds == "dates" else "continuous"
    column = Column(name=time, kind=kind, numeric=True, spelling=content.spelling)

    def time_keys(block: Block, positions: np.ndarray) -> np.ndarray:
        times = text.contiguous(block.cells[time])
        return cells.conform_column(times, column, table, block.origin, block.first_row).to_numpy()

    return time_keys


def _with_columns(
    table: Table,
    columns: list[Column],
    source: TableSource,
    config: DataConfig,
    left_out: dict[str, str],
) -> Table:
    modelled = [column for column in columns if column.is_modelled]
    if all(column.kind == "constant" for column in modelled):
        reasons = (f" {name!r} is left out ({why})." for name, why in left_out.items())
        raise InputError(
            f"{source.name} has no column that varies and can be modelled."
            f"{''.join(itertools.islice(reasons, 3))} Check the file and data.kinds."
        )
    ids = [column.name for column in columns if column.kind == "id"]
    # A time or a group names a row less well than an ID does.
    ids.sort(key=lambda name: (name == config.split_by_group, name == config.split_by_time))
    shape = source.array_shape
    return table.model_copy(
        update={
            "columns": tuple(columns),
            "id_column": config.id or next(iter(ids), None),
            "array_shape": shape if shape and len(modelled) == math.prod(shape) else None,
        }
    )


def ingest_test_table(
    source: TableSource, table: Table, request: Request, writer: ShardWriter
) -> None:
    """A given test set is read like any later input, and its new categories are reported."""
    known = {
        str(number): (column.name, column.categories)
        for number, column in enumerate(table.modelled)
        if not column.numeric
    }
    labels = tuple(writer.label_values)
    unseen: dict[str, Counter[str]] = defaultdict(Counter)
    rows = 0
    for block, converter in converters(source, table, request, labels):
        shard = converter.convert(block, rows)
        rows += len(shard)
        writer.add("test", shard)
        label = {"label": (converter.label, labels)} if converter.label and labels else {}
        for field, (name, categories) in {**known, **label}.items():
            values = shard[field].cast(pa.string())
            others = values.filter(pc.invert(pc.is_in(values, pa.array(["", *categories]))))
            counts = unseen[name]
            for value, count in (item.values() for item in others.value_counts().to_pylist()):
                is_listed = value in counts or len(counts) < _MAX_LISTED_VALUES
                counts[value if is_listed else ""] += count
    for name, counts in unseen.items():
        if counts:
            examples = cells.quoted([value for value, _ in counts.most_common(3) if value])
            request.findings.note(
                f"{name}: {counts.total():,} of {rows:,} test rows have values that are rare or "
                f"absent in training, such as {examples}."
            )

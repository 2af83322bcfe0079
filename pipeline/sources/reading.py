"""Later inputs, read with the training data's schema."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, cells, text

from ..data_config import DataConfig
from ..dataset import Batch, to_batch
from .base import Block, Findings, ImageSource, Request, Source, TableSource
from .locate import locate
from .spellings import find_contents


@dataclass(frozen=True)
class Reading:
    batches: Callable[[], Iterator[Batch]]
    # None where only reading it all would tell.
    total: int | None
    # Grows during the reading: guesses, and skipped files.
    findings: Findings

    def __iter__(self) -> Iterator[Batch]:
        return self.batches()


def read(
    source: str,
    schema: Images | Table,
    config: DataConfig,
    rows: int,
    keep_source: bool = False,
    label_values: Sequence[str] = (),
) -> Reading:
    """Batches of at most `rows`, in the input's order, with any test split after the rest.

    A label that differs from one of `label_values` only in spelling becomes that value.
    """
    request = Request(config, Findings(), schema, keep_every_row=True)
    parts = [part for part in locate(source).open(request) if part is not None]
    for part in parts:
        check_kind(part, schema)

    def batches() -> Iterator[Batch]:
        done = 0
        for part in parts:
            if isinstance(part, ImageSource):
                assert isinstance(schema, Images)
                found = _image_batches(part, schema, rows)
            else:
                assert isinstance(schema, Table)
                found = _table_batches(part, schema, request, rows, keep_source, label_values)
            for batch in found:
                if batch.ids.name == "row" and batch.ids.dtype == np.int64 and _is_counted(batch):
                    batch = replace(batch, ids=batch.ids * 0 + np.arange(done, done + len(batch)))
                done += len(batch)
                yield batch

    def _is_counted(batch: Batch) -> bool:
        return not isinstance(schema, Table) or schema.id_column != "row"

    totals = [part.total for part in parts]
    total = None if None in totals else sum(filter(None, totals))
    return Reading(batches, total, request.findings)


def check_kind(source: Source, schema: Images | Table) -> None:
    found = "images" if isinstance(source, ImageSource) else "table"
    if found != schema.type:
        names = {"images": "images", "table": "a table"}
        raise InputError(
            f"{source.name} holds {names[found]}, but the training data was {names[schema.type]}."
        )


def _image_batches(source: ImageSource, images: Images, rows: int) -> Iterator[Batch]:
    for pixels, facts in source.blocks(images):
        for start in range(0, len(pixels), rows):
            part = slice(start, start + rows)
            yield to_batch(facts[part], images, source.id_name, pixels[part])


def _table_batches(
    source: TableSource,
    table: Table,
    request: Request,
    rows: int,
    keep_source: bool,
    label_values: Sequence[str],
) -> Iterator[Batch]:
    for block, converter in converters(source, table, request, label_values):
        shard = converter.convert(block, 0)
        left_out = [column.name for column in table.columns if not column.is_modelled]
        found = text.match_names(left_out, block.cells.column_names)
        carried = [
            found[name] for name in left_out if found.get(name, converter.id) != converter.id
        ]
        for start in range(0, len(shard), rows):
            given = block.cells[start : start + rows]
            batch = to_batch(shard[start : start + rows], table, converter.id or "row")
            yield replace(
                batch,
                source=_as_given(given) if keep_source else None,
                carried=_as_given(given.select(carried)) if carried else None,
            )


def _as_given(table: pa.Table) -> "pd.DataFrame":
    """Whole numbers and truth values stay so even beside gaps."""
    import pandas as pd

    def nullable(kind: pa.DataType) -> object:
        if pa.types.is_integer(kind):
            return pd.api.types.pandas_dtype(str(kind).capitalize().replace("Ui", "UI"))
        return pd.BooleanDtype() if pa.types.is_boolean(kind) else None

    plain = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return pa.table(plain, names=table.column_names).to_pandas(types_mapper=nullable)


@dataclass(frozen=True)
class Converter:
    """Turns a source's blocks into shards. Its names are the source's own."""

    table: Table
    modelled: Sequence[str]
    id: str | None
    label: str | None
    factors: str | None
    label_values: Sequence[str] = ()

    def convert(self, block: Block, position: int) -> pa.Table:
        """`position` is that of the block's first row in the whole source."""

        def column(name: str) -> pa.Array:
            return text.contiguous(block.cells[name])

        pairs = zip(self.modelled, self.table.modelled, strict=True)
        shard = {
            str(number): cells.conform_column(
                column(name), described, self.table, block.origin, block.first_row
            )
            for number, (name, described) in enumerate(pairs)
        }
        if self.id is None:
            shard["id"] = pa.array(np.arange(position, position + len(block.cells)))
        else:
            shard["id"] = text.as_text(column(self.id))
        if self.label is not None:
            shard["label"] = as_labels(column(self.label), self.label_values, self.table)
        if self.factors is not None:
            shard["factors"] = column(self.factors)
        return pa.table(shard)


def as_labels(column: pa.Array, known: Sequence[str], table: Table) -> pa.Array:
    """A class is the same whether written 1 or 1.0."""
    labels = text.as_categories(column, known, text.missing_spellings(table, numeric=False))
    values = pa.compute.replace_substring_regex(labels.dictionary, r"^(-?\d+)\.0+$", r"\1")
    return pa.DictionaryArray.from_arrays(labels.indices, values)


def converters(
    source: TableSource, table: Table, request: Request, label_values: Sequence[str]
) -> Iterator[tuple[Block, Converter]]:
    """Each block with a converter for its file, which may have its own order and spellings."""
    for origin, blocks in itertools.groupby(source.blocks(), lambda block: block.origin):
        converter = None
        for block in blocks:
            if converter is None:
                names = block.cells.column_names
                modelled = cells.find_columns(table, names, origin)
                label = source.label or request.config.label
                found = text.match_names(filter(None, (table.id_column, label)), names)
                converter = Converter(
                    _respelled(table, modelled, block, request),
                    modelled,
                    found.get(table.id_column or ""),
                    found.get(label or ""),
                    source.factors,
                    label_values,
                )
            yield block, converter


def _respelled(table: Table, names: Sequence[str], block: Block, request: Request) -> Table:
    given = {
        column.name: text.contiguous(block.cells[name])
        for column, name in zip(table.modelled, names, strict=True)
        if column.numeric and text.is_text(block.cells[name])
    }
    contents = find_contents(given, table, request)
    columns = [
        column.model_copy(update={"spelling": contents[column.name].spelling})
        if column.name in contents
        else column
        for column in table.columns
    ]
    return table.model_copy(update={"columns": tuple(columns)})

"""Later inputs, read with the training data's schema."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, text

from ..data_config import DataConfig
from ..dataset import Batch, decoded, to_batch
from .base import Findings, ImageSource, Request, Source, TableSource
from .conversion import converters
from .locate import locate

# Whole numbers and truth values stay so even beside gaps.
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    **{
        pa.type_for_alias(f"{sign}int{bits}".lower()): pd.api.types.pandas_dtype(f"{sign}Int{bits}")
        for sign in ("", "U")
        for bits in (8, 16, 32, 64)
    },
}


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
            if isinstance(part, ImageSource) and isinstance(schema, Images):
                found = _image_batches(part, schema, rows, done)
            elif isinstance(part, TableSource) and isinstance(schema, Table):
                found = table_batches(part, schema, done)
            for batch in found:
                done += len(batch)
                yield batch

    def table_batches(part: TableSource, table: Table, position: int) -> Iterator[Batch]:
        left_out = [column.name for column in table.columns if not column.is_modelled]
        for block, converter in converters(part, table, request, label_values):
            shard = converter.convert(block, position)
            position += len(shard)
            names = block.cells.column_names
            others = set(text.match_names(left_out, names).values()) - {converter.id}
            carried = [name for name in names if name in others]
            for start in range(0, len(shard), rows):
                given = block.cells[start : start + rows]
                yield replace(
                    to_batch(shard[start : start + rows], table, converter.id or "row"),
                    source=_as_given(given) if keep_source else None,
                    spelled=converter.table,
                    carried=_as_given(given.select(carried)) if carried else None,
                )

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


def _image_batches(source: ImageSource, images: Images, rows: int, offset: int) -> Iterator[Batch]:
    for pixels, facts in source.blocks(images):
        for start in range(0, len(pixels), rows):
            part = slice(start, start + rows)
            batch = to_batch(facts[part], images, source.id_name, pixels[part])
            yield replace(batch, ids=batch.ids + offset) if source.id_name == "row" else batch


def _as_given(table: pa.Table) -> pd.DataFrame:
    return decoded(table).to_pandas(types_mapper=_NULLABLE.get, ignore_metadata=True)

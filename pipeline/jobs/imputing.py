"""impute."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, cells, pixels, text
from vae_tf.serving.results import filled_like

from ..dataset import Batch
from .image_files import write_images
from .job import Job
from .table_files import format_of, is_text


def impute_images(job: Job, source: str, mask_file: Path | None) -> int:
    assert isinstance(job.schema, Images)
    if mask_file is None:
        raise InputError("give --mask FILE: an image that is white at the pixels to fill")
    mask = pixels.decode(mask_file, job.schema) > 127
    batches = job.batches(source, "impute")
    filled = ((b.ids, job.served.impute(b.examples, b.labels, mask=mask)) for b in batches)
    return write_images(filled, job.output)


def impute_table(
    job: Job, source: str, interval: float | None = None, draws: int = 0, seed: int = 0
) -> dict[str, int]:
    """`interval` adds each number's bounds. With `draws`, each row comes that many times."""
    counts = {"filled": 0}

    def frames() -> Iterator[pd.DataFrame]:
        seeds = np.random.default_rng(seed)
        for batch in job.batches(source, "impute", keep_source=True):
            assert isinstance(batch.examples, pd.DataFrame) and batch.source is not None
            counts["filled"] += int((batch.examples.isna() | (batch.examples == "")).sum(axis=None))
            served = job.served
            inputs = served.inputs(batch.examples, batch.labels)
            central = served.draw_gaps(inputs, interval, 0) if interval else {}
            if draws:
                drawn = seeds.integers(1, 2**31, draws)
                fillings = [served.frame(served.draw_gaps(inputs, 0.5, each)) for each in drawn]
            elif central:
                fillings = [served.frame(central, "expected__")]
            else:
                fillings = [served.frame(served.call_on_gaps("impute", inputs))]
            bounds = [_bounds(job, central)] if central else []
            if bounds and (taken := bounds[0].columns.intersection(batch.source.columns)).size:
                raise InputError(f"{source} already has a column {taken[0]!r}; rename or remove it")
            tables = [pd.concat([_filled(job, batch, each), *bounds], axis=1) for each in fillings]
            yield _numbered(tables) if draws else tables[0]

    return {"rows": job.write_examples(frames())} | counts


def _filled(job: Job, batch: Batch, filled: pd.DataFrame) -> pd.DataFrame:
    table, given = batch.spelled, batch.source
    assert table is not None and given is not None
    if format_of(job.output) == ".npy":
        return filled
    result = filled_like(given, batch.examples, filled, table)
    if not is_text(job.output):
        # A typed file gets numbers and dates where a text file could only spell them.
        names = cells.find_columns(table, text.column_names(given.columns))
        typed = cells.present(filled, table)
        for column, name in zip(table.modelled, names, strict=True):
            if column.numeric and pd.api.types.is_string_dtype(given[name]):
                is_whole = typed[column.name].dtype == "Int64"
                # Later rows may hold fractions that training never saw.
                result[name] = (filled if is_whole else typed)[column.name]
    return result


def _bounds(job: Job, outputs: dict[str, np.ndarray]) -> pd.DataFrame:
    assert isinstance(job.schema, Table)
    sides = {side: job.served.frame(outputs, f"{side}__") for side in ("lower", "upper")}
    dated = {side: job.written(frame) for side, frame in sides.items()}
    return pd.DataFrame(
        {
            f"{column.name}_{side}": (dated if column.kind == "date" else sides)[side][column.name]
            for column in job.schema.modelled
            if column.marginal
            for side in sides
        }
    )


def _numbered(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Each row's draws one after another, with their number in a last column."""
    name = "imputation"
    while name in tables[0]:
        name += "_"
    numbered = [table.assign(**{name: number}) for number, table in enumerate(tables, 1)]
    return pd.concat(numbered).sort_index(kind="stable")

"""What every reader is given, and what it gives back."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table

from ..data_config import DataConfig

MAX_COLUMNS = 10_000
# For formats that cannot be streamed.
MAX_LOADED_BYTES = 4 * 2**30
# Beyond that size, a packed file may unpack to this many times its own. Deflate reaches 1,000.
MAX_PACKING = 200
# The size of a block of rows or pixels, roughly.
BLOCK_BYTES = 8 * 2**20
MAX_BLOCK_IMAGES = 256
# Above this share of numbers or dates, a column's other cells are mistakes and not categories.
NEARLY_ALL = 0.95

Shape = tuple[int, int, int]


@dataclass
class Findings:
    """What the user should hear about. Dictionaries keep the order and drop repeats."""

    guessed: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    skipped: dict[str, None] = field(default_factory=dict)

    def guess(self, message: str, setting: str) -> None:
        self.guessed[f"{message} (data.{setting})"] = None

    def note(self, message: str) -> None:
        self.notes[message] = None


@dataclass(frozen=True)
class Request:
    config: DataConfig
    findings: Findings
    # The training data's schema, when reading a test set or a later input.
    expected: Images | Table | None = None
    # Per-row outputs need every input row, even an empty one.
    keep_every_row: bool = False


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one file, with cells as the file has them."""

    origin: str
    first_row: int
    cells: pa.Table


@dataclass(frozen=True)
class TableSource:
    name: str
    blocks: Callable[[], Iterator[Block]]
    total: int | None = None
    # An array's reader appends these two as columns.
    label: str | None = None
    factors: str | None = None
    array_shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class ImageSource:
    name: str
    total: int | None
    # How many images have each shape before resizing.
    shapes: Callable[[], Counter[Shape]]
    # Pixels in the given shape, each with a table of "id" and perhaps "label" and "factors".
    blocks: Callable[[Images], Iterator[tuple[np.ndarray, pa.Table]]]
    id_name: str = "row"
    label: str | None = None
    # Images that all have one size keep it, up to this many pixels a side.
    max_kept_side: int = 128


Source = TableSource | ImageSource
# The data, and the test split that comes with it, if any.
Parts = tuple[Source, Source | None]


def check_width(columns: int, name: object) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. If each column is one "
            "example, transpose it; if each row is an image, save an array and set data.shape."
        )


def check_loadable(size: int, name: object, advice: str) -> None:
    if size > MAX_LOADED_BYTES:
        raise InputError(
            f"{name} unpacks to {size / 2**30:.1f} GiB and must be read whole; the limit is "
            f"{MAX_LOADED_BYTES // 2**30} GiB. {advice}"
        )


def check_packing(unpacked: int, file: Path) -> None:
    if unpacked > max(MAX_LOADED_BYTES, MAX_PACKING * file.stat().st_size):
        raise InputError(
            f"{file} would unpack to about {unpacked / 2**30:,.0f} GiB; the limit is "
            f"{MAX_LOADED_BYTES // 2**30} GiB or {MAX_PACKING} times the file's own size. If that "
            "is its true size, unpack it first."
        )


@contextmanager
def reading_as(form: str, file: Path | str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a reading library's complaint into a message that names the file."""
    usual = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException)
    try:
        yield
    except InputError:
        raise
    except usual + errors as error:
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise InputError(
            f"{file} cannot be read as {form}: {cause}. Check that the file is complete, and that "
            "its extension fits its content."
        ) from error

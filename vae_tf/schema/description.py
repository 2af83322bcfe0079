"""The three kinds of example: images, table rows and plain vectors."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from vae_tf.schema.marginal import Marginal
from vae_tf.settings import Settings

Kind = Literal["continuous", "count", "date", "binary", "categorical", "constant", "id", "text"]


class Images(Settings):
    """Raw values are uint8 `[height, width, channels]`; model values are those over 255."""

    type: Literal["images"] = "images"
    shape: tuple[int, int, int]
    # Ink on a plain ground, like digits: nearly every pixel is close to black or to white.
    two_tone: bool = False


class Vectors(Settings):
    """Real numbers that are modelled as they are. For use from Python."""

    type: Literal["vectors"] = "vectors"
    shape: tuple[int, ...]


class Spelling(Settings):
    """How the source writes a column's numbers or dates as text."""

    decimal: Literal[".", ","] = "."
    # Whether the other of the two marks separates thousands.
    grouped: bool = False
    # A currency or per cent sign.
    prefix: str = ""
    suffix: str = ""
    # As for strftime; "%s" means seconds since 1970. None for numbers, and for typed dates.
    date_format: str | None = None


class Column(Settings):
    """One column. Its raw values are float64 with NaN for missing, or text with ""."""

    name: str
    kind: Kind
    # Whether raw values are float64 (dates as seconds since 1970, UTC) and not text.
    numeric: bool
    missing_rate: float = 0.0
    # Continuous, count and date columns.
    marginal: Marginal | None = None
    # Binary, categorical and constant columns: the values that are common enough to be stored.
    # Text comes first, or pydantic would load the postcode "01067" as a number.
    categories: tuple[str, ...] | tuple[float, ...] = ()
    # Each category's share of the filled cells. What is left of 1 belongs to the pooled rare ones.
    shares: tuple[float, ...] = ()
    spelling: Spelling = Spelling()
    # Date columns: every training value is a multiple of this many seconds.
    date_step: float | None = None

    @property
    def levels(self) -> tuple[float, ...] | tuple[str, ...]:
        """All values that can be put out, if they can be listed, like terms of 12, 36 or 60."""
        if self.marginal and self.marginal.lows == self.marginal.highs:
            return self.marginal.lows
        return self.categories

    @property
    def is_modelled(self) -> bool:
        return self.kind not in ("id", "text")


class Table(Settings):
    """Rows of named columns. The label and ignored columns are not among them."""

    type: Literal["table"] = "table"
    columns: tuple[Column, ...]
    # Set when the examples came as one array: each example's shape, flattened into the columns.
    array_shape: tuple[int, ...] | None = None
    # The column that leads per-row outputs.
    id_column: str | None = None
    # Additions to the usual spellings of a missing cell, and exceptions from them.
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()

    @property
    def modelled(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.is_modelled)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.modelled),)


Schema = Images | Vectors | Table


def parse_schema(stored: dict[str, Any]) -> Schema:
    return TypeAdapter(Annotated[Schema, Field(discriminator="type")]).validate_python(stored)

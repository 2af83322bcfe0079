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
    categories: tuple[float, ...] | tuple[str, ...] = ()
    # Each category's share of the filled cells. What is left of 1 belongs to the pooled rare ones.
    shares: tuple[float, ...] = ()

    @property
    def is_modelled(self) -> bool:
        return self.kind not in ("id", "text")


class Table(Settings):
    """Rows of named columns. The label and ignored columns are not among them."""

    type: Literal["table"] = "table"
    columns: tuple[Column, ...]
    # Set when the examples came as one array: each example's shape, flattened into the columns.
    array_shape: tuple[int, ...] | None = None

    @property
    def modelled(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.is_modelled)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.modelled),)


Schema = Images | Vectors | Table


def parse_schema(stored: dict[str, Any]) -> Schema:
    return TypeAdapter(Annotated[Schema, Field(discriminator="type")]).validate_python(stored)

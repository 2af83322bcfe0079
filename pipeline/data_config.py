"""The `[data]` section of the config. Whatever is None here is guessed, and the guess reported."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from vae_tf.settings import Settings

MAX_IMAGE_SIDE = 1024

Side = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIDE)]
Share = Annotated[float, Field(gt=0, lt=1)]
# The schema's kinds, repeated so that reading a config imports no numerical library.
Kind = Literal["continuous", "count", "date", "binary", "categorical", "constant", "id", "text"]


class DataConfig(Settings):
    source: str = "mnist-5k"
    test: str | None = None

    # Columns.
    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    kinds: dict[str, Kind] = Field(default_factory=dict)
    max_categories: Annotated[int, Field(ge=2, le=100_000)] = 1000

    # Splits. A share that is set is not capped.
    split_by_time: str | None = None
    split_by_group: str | None = None
    validation_share: Share | None = None
    calibration_share: Share | None = None
    test_share: Share | None = None

    # Images. One number gives a square; two are height and width.
    image_size: Side | tuple[Side, Side] | None = None
    channels: Literal[1, 3] | None = None
    skip_damaged: bool = False

    # The layout of table files. A separator of " " means any run of spaces and tabs.
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    column_names: tuple[str, ...] = ()
    sheet: str | None = None

    # The spelling of cells.
    decimal: Literal[".", ","] | None = None
    date_format: str | dict[str, str] | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()

    # Arrays.
    variable: str | None = None
    factors: str | None = None
    transpose: bool = False
    shape: tuple[PositiveInt, ...] | None = None
    array_as: Literal["images", "table"] | None = None
    white: Annotated[float, Field(gt=0)] | None = None

    @field_validator("ignore", "missing", "not_missing", "column_names", mode="before")
    @classmethod
    def _as_texts(cls, given: Any) -> tuple[str, ...]:
        """Accept `-999` for `["-999"]`."""
        return tuple(map(str, given if isinstance(given, list | tuple) else [given]))

    @field_validator("separator", mode="before")
    @classmethod
    def _tab_by_name(cls, given: Any) -> Any:
        return "\t" if given in ("tab", "\\t") else given

    @model_validator(mode="after")
    def _one_way_to_split(self) -> Self:
        if self.split_by_time and self.split_by_group:
            raise ValueError("set split_by_time or split_by_group, not both")
        return self

"""What an export says about itself, beside the graph."""

import json
import keyword
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, Vectors
from vae_tf.settings import Settings

FORMAT_VERSION = 1
FILE = Path("assets.extra", "vae_tf.json")
# Inputs that stand beside a table's columns.
RESERVED_NAMES = ("condition", "level", "mask", "n", "seed", "self")
# One `sample` call makes at most this many values.
MAX_SAMPLED_VALUES = 2**26


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    data: Annotated[Images | Vectors | Table, Field(discriminator="type")]
    # The user's name for each column, and the name it has in the signatures.
    signature_names: dict[str, str]
    latent_size: int
    # The label that a conditional model takes, and its values.
    condition_name: str | None
    classes: tuple[str, ...]
    class_shares: tuple[float, ...]
    false_alarm_rate: float
    calibration_rows: int
    # How many examples to send in one call, and the most that `sample` makes in one.
    batch_rows: int
    max_samples: int

    def write(self, export: Path) -> None:
        (export / FILE).parent.mkdir(exist_ok=True)
        (export / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, export: Path) -> Self:
        if not (export / FILE).is_file():
            raise InputError(f"{export} is no vae-tf export: it lacks {FILE}")
        stored = json.loads((export / FILE).read_text(encoding="utf-8"))
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"the export {export} has format version {stored['format_version']}, but this "
                f"vae-tf reads up to {FORMAT_VERSION}; upgrade vae-tf"
            )
        return cls.model_validate(stored)


def newest_version(folder: Path) -> Path:
    """The export that `folder` is, or else the highest of the numbered ones in it."""
    if any(folder.glob("saved_model.pb")):
        return folder
    versions = (file.parent for file in folder.glob("*/saved_model.pb"))
    numbered = [version for version in versions if version.name.isdigit()]
    return max(numbered, key=lambda version: int(version.name), default=folder)


def has_named_columns(schema: Images | Vectors | Table) -> bool:
    return isinstance(schema, Table) and schema.array_shape is None


def signature_names(table: Table) -> dict[str, str]:
    """Lower-case ASCII identifiers, all different, and none with two underscores in a row."""
    names: dict[str, str] = {}
    taken = set(RESERVED_NAMES)
    for position, column in enumerate(table.modelled):
        ascii_name = unicodedata.normalize("NFKD", column.name).encode("ascii", "ignore").decode()
        name = re.sub("[^a-z0-9]+", "_", ascii_name.lower()).strip("_")
        if not name[:1].isalpha():
            name = f"column_{name or position}"
        while name in taken or keyword.iskeyword(name):
            name += f"_{position}"
        taken.add(name)
        names[column.name] = name
    return names

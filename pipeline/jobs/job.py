"""What the jobs share: the model, and its input in batches."""

import glob
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, cells
from vae_tf.serving.manifest import Manifest

from .. import sources
from ..data_config import DataConfig
from ..dataset import Batch
from ..environment import import_tensorflow
from ..progress import progress_bar
from . import table_files

if TYPE_CHECKING:
    from vae_tf import Served

# A batch that is read holds about this many cells or pixel values.
VALUES_READ = 2**20

logger = logging.getLogger(__name__)


@dataclass
class Job:
    export: Path
    config: DataConfig
    output: Path

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self.export)

    @property
    def schema(self) -> Images | Table:
        if not isinstance(self.manifest.data, Images | Table):
            raise InputError(f"{self.export} takes plain vectors; use it through vae_tf.load")
        return self.manifest.data

    @cached_property
    def served(self) -> "Served":
        """Loaded at first use, so that bad input is refused without waiting for TensorFlow."""
        import_tensorflow()
        from vae_tf import load

        return load(self.export)

    def batches(self, source: str, name: str, keep_source: bool = False) -> Iterator[Batch]:
        self.protect(source, self.output)
        # Whole batches of the export, so that none is left short.
        step = 8 * self.manifest.batch_rows
        rows = step * max(1, VALUES_READ // math.prod(self.schema.shape) // step)
        config = self.config
        if self.manifest.condition_name and isinstance(self.schema, Table):
            config = config.model_copy(update={"label": self.manifest.condition_name})
        reading = sources.read(
            source, self.schema, config, rows, keep_source, self.manifest.classes
        )
        with progress_bar(name, reading.total, "row") as bar:
            for batch in reading:
                yield batch
                bar.update(len(batch))
            if not bar.n:
                raise InputError(f"{source} has no rows")
        for skipped in reading.findings.skipped:
            logger.warning("Skipped %s", skipped)

    def protect(self, source: str, output: Path) -> None:
        """Refuses an output that would replace any of the input."""
        source, output = str(Path(source).expanduser()), output.resolve()
        matches = [source, *glob.glob(source, recursive=True)]  # noqa: PTH207
        # A table of results that lies among images is no part of them.
        could_be_read = output.is_dir() or isinstance(self.schema, Table)
        for path in (Path(match).resolve() for match in matches if output.exists()):
            if path.is_relative_to(output) or (could_be_read and output.is_relative_to(path)):
                raise InputError(f"{output} is the input, or overlaps it; name another output")

    def with_ids(self, batch: Batch, results: pd.DataFrame) -> pd.DataFrame:
        """Led by each row's ID and the text that the model leaves out; an array has neither."""
        if table_files.format_of(self.output) == ".npy":
            return results
        parts = [batch.ids.to_frame(), *([] if batch.carried is None else [batch.carried])]
        leading = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        leading.columns = [f"input_{name}" if name in results else name for name in leading]
        return pd.concat([leading, results.reset_index(drop=True)], axis=1)

    def write_examples(self, frames: Iterable[pd.DataFrame]) -> int:
        """A model that was trained on an array writes arrays of that shape."""
        assert isinstance(self.schema, Table)
        return table_files.write_table(frames, self.output, self.schema.array_shape)

    def written(self, raw: pd.DataFrame) -> pd.DataFrame:
        """A table's raw values as the output should hold them.

        Numbers are plain, whatever the source's marks. In text, dates are spelled as it did.
        """
        assert isinstance(self.schema, Table)
        frame, is_text = cells.present(raw, self.schema), table_files.is_text(self.output)
        for column in self.schema.modelled:
            is_spelled = column.kind == "date" or not column.numeric
            if is_spelled and is_text:
                frame[column.name] = cells.spell(raw[column.name], column)
        return frame

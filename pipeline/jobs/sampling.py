"""sample."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from vae_tf.schema import Images

from ..progress import progress_bar
from .image_files import write_images
from .job import Job


def sample(job: Job, n: int, seed: int, given: Mapping[str, str], gaps: bool) -> int:
    def parts() -> Iterator[tuple[range, dict[str, np.ndarray]]]:
        made = job.served.sample_in_parts(n, seed, given, gaps)
        with progress_bar("sample", n, "row") as bar:
            for outputs in made:
                rows = len(next(iter(outputs.values())))
                yield range(bar.n, bar.n + rows), outputs
                bar.update(rows)

    def frame(outputs: dict[str, np.ndarray]) -> pd.DataFrame:
        rows = job.written(job.served.frame(outputs))
        if name := job.manifest.condition_name:
            rows[name] = outputs["condition"]
        return rows

    if isinstance(job.schema, Images):
        return write_images(((numbers, outputs["x"]) for numbers, outputs in parts()), job.output)
    return job.write_examples(frame(outputs) for _, outputs in parts())

"""embed and reconstruct."""

import numpy as np
import pandas as pd

from vae_tf.schema import Images

from ..dataset import Batch
from .image_files import write_images
from .job import Job
from .table_files import write_table


def embed(job: Job, source: str) -> int:
    def embedded(batch: Batch) -> pd.DataFrame:
        z = np.asarray(job.served.embed(batch.examples, batch.labels))
        return job.with_ids(batch, pd.DataFrame(z).add_prefix("z"))

    return write_table(map(embedded, job.batches(source, "embed")), job.output)


def reconstruct(job: Job, source: str) -> int:
    def rebuilt(batch: Batch) -> dict[str, np.ndarray]:
        return job.served.call("reconstruct", job.served.inputs(batch.examples, batch.labels))

    batches = job.batches(source, "reconstruct")
    if isinstance(job.schema, Images):
        return write_images(((batch.ids, rebuilt(batch)["x"]) for batch in batches), job.output)
    frames = (job.with_ids(b, job.written(job.served.frame(rebuilt(b)))) for b in batches)
    return job.write_examples(frames)

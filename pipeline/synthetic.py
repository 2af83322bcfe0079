"""Fidelity and privacy of a table model's synthetic rows."""

import numpy as np
import pandas as pd

from vae_tf import fidelity, synthesis
from vae_tf.schema import Table
from vae_tf.schema.codec import model_to_frame

from .examples import examples_of, rows_per_batch
from .run import Run

# Bounds on the rows and cells compared, which keep this to a few seconds.
MOST_ROWS, MOST_CELLS = 30_000, 600_000
MOST_QUERIES = 2000
# Fewer held-out rows than this cannot train a detector.
DETECTOR_ROWS = 30


def assess_synthetic(run: Run) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, float]]:
    """Training rows, as many synthetic ones, and the figures that compare them."""
    model, table = run.model, run.model.schema
    assert isinstance(table, Table)
    columns = table.modelled
    rows = min(MOST_ROWS, MOST_CELLS // len(columns))
    training = run.dataset.head("train", rows)
    real, held_out = training.examples, run.dataset.head("test", rows // 6).examples
    assert isinstance(real, pd.DataFrame) and isinstance(held_out, pd.DataFrame)
    parts = [
        synthesis.sample(model, len(part.x), (0, index), part.condition)
        for index, part in enumerate(examples_of(training, model).chunks(rows_per_batch(model)))
    ]
    synthetic = model_to_frame(np.concatenate(parts), table).astype(real.dtypes)
    figures = {
        "shape_error": fidelity.shape_error(real, synthetic, columns),
        "trend_error": fidelity.trend_error(real, synthetic, columns),
    }
    if len(held_out) >= DETECTOR_ROWS:
        figures["detector_auc"] = fidelity.detector_auc(
            held_out, synthetic[: len(held_out)], columns
        )
    for name, frame in (("synthetic", synthetic), ("held_out", held_out)):
        distances = fidelity.closest_distances(frame[:MOST_QUERIES], real, columns)
        figures[f"{name}_copies"] = fidelity.copy_share(frame, real)
        figures[f"{name}_closest_distance"] = float(np.median(distances))
    return real, synthetic, figures

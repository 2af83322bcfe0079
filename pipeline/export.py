"""The export stage: writes the SavedModel, then loads it and compares it with the trained model."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vae_tf import VAE
from vae_tf.errors import RunError
from vae_tf.inputs import model_values
from vae_tf.schema import Images
from vae_tf.scoring import Scorer
from vae_tf.serving import export as saved_model
from vae_tf.serving.served import Served

from .dataset import Batch, Dataset, Split
from .examples import Examples, examples_of, split_examples
from .run import Run

CHECKED_ROWS = 4
# Relative to each output's size; compiled graphs reorder float32 sums.
TOLERANCE = 2e-3
REFERENCE_VALUES, FEWEST_REFERENCES = 2**20, 20


class ExportMismatch(RunError):
    """The export does not do what the trained model does."""


def export(run: Run, folder: Path) -> dict[str, Any]:
    model, dataset = run.model, run.dataset
    scorer = scorer_for(model, dataset, run.config.score.false_alarm_rate)
    labels = dataset.label_counts("train") if model.classes else Counter()
    counts = [labels[label] for label in model.classes]
    saved_model.export(model, scorer, folder, dataset.label_name, counts)
    difference = _check(Served(folder), model, scorer, dataset.head("validation", CHECKED_ROWS))
    metrics = {"export_difference": difference, "false_alarm_rate": scorer.false_alarm_rate}
    findings = []
    if (asked := run.config.score.false_alarm_rate) < scorer.false_alarm_rate:
        findings.append(
            f"Few rows for the anomaly flag: {len(scorer.calibration)} held-out rows allow a "
            f"false-alarm rate of {scorer.false_alarm_rate:.1%}, not {asked:.2%}, so the flag is "
            "set for that. More data, or a larger data.calibration_share, lowers it."
        )
    return {"metrics": metrics, "verdict": findings}


def scorer_for(model: VAE, dataset: Dataset, false_alarm_rate: float) -> Scorer:
    def batches(split: Split, at_most: int | None = None) -> Iterator[Examples]:
        for part in split_examples(dataset, split, model, at_most):
            yield from part.chunks(saved_model.batch_rows(model))

    # Training rows fit better than new ones, so they are the reference only for want of others.
    split: Split = "validation" if dataset.size("validation") >= FEWEST_REFERENCES else "train"
    rows = np.clip(REFERENCE_VALUES // math.prod(model.likelihood.feature_shape), 200, 1000)
    return Scorer(model, batches(split, int(rows)), batches("calibration"), false_alarm_rate)


def _check(served: Served, model: VAE, scorer: Scorer, batch: Batch) -> float:
    """The largest relative difference between the export's outputs and the model's own."""
    x, condition = examples_of(batch, model)
    x, inputs = model_values(x, model.schema), served.inputs(batch.examples, batch.labels)
    z = model.encode(x, condition).center().numpy()
    scores = served.call("score", inputs)
    expected_scores = scorer(x, condition)
    pairs = {
        "z": (served.call("encode", inputs)["z"], z),
        "log_prior": (served.log_prior(z), model.prior().log_prob(z)),
        "score": (scores["score"], expected_scores.score),
        "log_likelihood": (scores["log_likelihood"], expected_scores.log_likelihood),
    }
    rebuilt = served.call("reconstruct", inputs)
    if isinstance(model.schema, Images):
        pairs["reconstruction"] = (rebuilt["x"], model((x, condition)))
    served.sample(2)
    worst = 0.0
    for name, (exported, trained) in pairs.items():
        difference = np.max(np.abs(exported - trained)) / (1 + np.max(np.abs(trained)))
        if not difference <= TOLERANCE:
            raise ExportMismatch(
                f"the export's {name} is off the trained model's by {difference:.2g}"
            )
        worst = max(worst, float(difference))
    return worst

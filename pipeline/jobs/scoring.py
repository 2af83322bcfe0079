"""score, and how well the scores find labelled anomalies."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table
from vae_tf.schema.cells import quoted
from vae_tf.schema.text import fold_value
from vae_tf.serving.results import check_rate

from .image_files import png_folder
from .job import Job
from .table_files import format_of, write_table

# A pixel that costs this many nats more than expected is drawn in full colour.
HOTTEST = 6.0
NORMAL_LABELS = ("0", "no", "normal", "good", "ok", "benign", "negative", "healthy")


def score(
    job: Job,
    source: str,
    false_alarm_rate: float | None = None,
    reasons: int = 3,
    explain_all: bool = False,
    heat_maps: Path | None = None,
    anomalous: str | None = None,
) -> dict[str, Any]:
    if false_alarm_rate is not None:
        check_rate(false_alarm_rate, job.manifest.calibration_rows)
    if heat_maps and isinstance(job.schema, Table):
        raise InputError("--heat-maps is for images; a table's rows get their reasons as columns")
    if heat_maps:
        job.protect(source, heat_maps)
        if job.output.resolve().is_relative_to(heat_maps.resolve()):
            raise InputError(f"{heat_maps} is for the heat maps alone; write the scores elsewhere")
    found: dict[str, Any] = {"flagged": 0}
    labelled: list[tuple[np.ndarray, np.ndarray]] = []

    def frames(save_maps: Any) -> Iterator[pd.DataFrame]:
        for batch in job.batches(source, "score"):
            scores = job.served.score(
                batch.examples,
                batch.labels,
                false_alarm_rate=false_alarm_rate,
                explain=0 if format_of(job.output) == ".npy" else reasons,
                only_anomalies=not explain_all,
            )
            found["flagged"] += int(scores["is_anomaly"].sum())
            if batch.labels is not None and not job.manifest.classes:
                labelled.append((batch.labels, scores["score"].to_numpy()))
            shown = scores["is_anomaly"].to_numpy() | explain_all
            if save_maps and shown.any():
                images = batch.examples[shown]
                labels = None if batch.labels is None else batch.labels[shown]
                save_maps(batch.ids[shown], _overlay(images, job.served.heat_map(images, labels)))
            yield job.with_ids(batch, scores)
        # Still inside the writing, so that a wrong label leaves no output.
        if labelled:
            labels, values = map(np.concatenate, zip(*labelled, strict=True))
            found.update(_detection(labels, values, anomalous))
        elif anomalous:
            raise InputError(
                f"--anomalous needs labels, and {source} has none; name their column with --label"
            )

    with (
        png_folder(heat_maps)
        if heat_maps and isinstance(job.schema, Images)
        else nullcontext() as save
    ):
        found["rows"] = write_table(frames(save), job.output)
    return found | {"false_alarm_rate": false_alarm_rate or job.manifest.false_alarm_rate}


def _overlay(images: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The image in dim grey, glowing where it is unexpected."""
    from matplotlib import colormaps

    heat = np.clip(excess.mean(axis=-1) / HOTTEST, 0, 1)
    glow, cover = colormaps["autumn"](heat)[..., :3], np.sqrt(heat)[..., None]
    return (1 - cover) * 0.6 * images.mean(axis=-1, keepdims=True) / 255 + cover * glow


def _detection(labels: np.ndarray, scores: np.ndarray, anomalous: str | None) -> dict[str, Any]:
    """Without `anomalous`, all labels but one like "normal" count; of two others, the rarer."""
    labels, scores = labels[labels != ""], scores[labels != ""]
    values = pd.Series(labels).value_counts().index.tolist()
    if anomalous is not None:
        strange = [value for value in values if fold_value(value) == fold_value(anomalous)]
        if not strange:
            raise InputError(f"--anomalous {anomalous!r} is none of the labels: {quoted(values)}")
    elif len(values) > 2 and all(value.isdigit() for value in values):
        strange = []  # classes, like digits, among which 0 is not the normal one
    else:
        strange = [value for value in values if fold_value(value) not in NORMAL_LABELS]
        strange = values[1:] if len(strange) == len(values) == 2 else strange
    if not 0 < len(strange) < len(values):
        return {}
    from sklearn.metrics import average_precision_score, roc_auc_score

    truth = np.isin(labels, strange)
    return {
        "anomalous": strange,
        "roc_auc": float(roc_auc_score(truth, scores)),
        "average_precision": float(average_precision_score(truth, scores)),
    }

"""The MLflow run under which a sweep's trials are nested."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mlflow.entities import Metric, Param, RunTag

from vae_tf.errors import RunError

from ..ranking import CRITERION, listed
from .connection import Connection

if TYPE_CHECKING:
    from ..sweep import Sweep

logger = logging.getLogger(__name__)


@contextmanager
def tracked(sweep: "Sweep") -> Iterator[None]:
    _send(sweep, "RUNNING")
    try:
        yield
    except BaseException as error:
        is_interrupted = isinstance(error, KeyboardInterrupt)
        if is_interrupted:
            error.__notes__ = [f"`vae-tf resume {sweep.id}` goes on with the sweep."]
        _send(sweep, "KILLED" if is_interrupted else "FAILED")
        raise
    _send(sweep, "FINISHED")


def _send(sweep: "Sweep", status: str) -> None:
    record, moment = sweep.record, int(1000 * sweep.record["created"])
    params = [Param(f"vary.{i}", each) for i, each in enumerate(record["vary"], 1)]
    metrics = [
        Metric(f"trial_{CRITERION}", trial["value"], moment, trial["number"])
        for trial in record["trials"]
        if trial["value"] is not None
    ]
    tags = []
    if best := sweep.best:
        metrics.append(Metric(f"best_{CRITERION}", best["value"], moment, best["number"]))
        tags = [
            RunTag("best.run_id", best["run_id"]),
            RunTag("best.settings", listed(best["settings"])),
        ]
    try:
        with Connection.of(sweep).using() as client:
            client.log_batch(sweep.id, metrics, params, tags)
            (client.update_run if status == "RUNNING" else client.set_terminated)(sweep.id, status)
    except RunError as error:
        logger.warning("Warning: %s. `vae-tf resume %s` sends what is missing.", error, sweep.id)

"""A run's record in MLflow.

The run's folder is the truth, and MLflow holds a copy. A failure to log therefore never stops
a run, and whatever is missing can be sent later.
"""

import hashlib
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from vae_tf.errors import RunError

from ..config import flatten
from ..folders import read_json
from ..records import Recorded
from ..run import RESULT, STAGES, Run
from .connection import Connection
from .logged_model import log_model

TOKEN_TAG, FAILURE_TAG, MODEL_TAG = "vae-tf.token", "vae-tf.failure", "vae-tf.model_id"
# MLflow's limit for the value of a parameter; tags may be a little longer.
LONGEST_VALUE = 6000

logger = logging.getLogger(__name__)


def open_in_mlflow(work: Recorded) -> None:
    """Gives a new run or sweep its MLflow run, whose id it then takes."""
    # A trial goes where its sweep is.
    connection = (
        Connection.of(work) if "server" in work.record else Connection.configured(work.store)
    )
    tags = {TOKEN_TAG: work.record["token"]}
    if parent := work.record.get("sweep"):
        tags["mlflow.parentRunId"] = parent
    with connection.using() as client:
        experiment = connection.experiment_id()
        # A process that was killed just after creating the MLflow run has left it to be found.
        found = client.search_runs([experiment], f"tags.`{TOKEN_TAG}` = '{tags[TOKEN_TAG]}'")
        opened = (
            found[0] if found else client.create_run(experiment, None, tags, work.record["name"])
        )
    server = connection.server and connection.address
    work.take_id(opened.info.run_id, name=opened.info.run_name, server=server)


class Tracker:
    """Leaving its `with` block sends all that is missing, and how the run ended."""

    def __init__(self, run: Run) -> None:
        self.run, self.connection = run, Connection.of(run)
        self.problem: RunError | None = None
        self._logged_steps: set[int] | None = None
        # Training never waits for MLflow.
        self._sender = ThreadPoolExecutor(max_workers=1)

    def __enter__(self) -> Self:
        if not self.run.is_finished:
            self._attempt(self._reopen)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._sender.shutdown(cancel_futures=True)
        # One more try, as a server may have come back.
        self.problem = None
        if not isinstance(error, KeyboardInterrupt):
            self._attempt(self._send_missing)
        self._attempt(self._close, error)

    def log_step(self, entry: dict[str, float]) -> None:
        self._sender.submit(self._attempt, self._log_history, [entry])

    def send_missing(self) -> None:
        self._sender.submit(self._attempt, self._send_missing).result()

    def _attempt(self, send: Callable[..., None], *arguments: Any) -> None:
        if self.problem:
            return
        try:
            with self.connection.using():
                send(*arguments)
        except RunError as error:
            self.problem = error
            logger.warning(
                "Warning: %s. Nothing is lost: `vae-tf resume %s` sends what is missing.",
                *(error, self.run.id),
            )

    def _reopen(self) -> None:
        client = self.connection.client
        client.update_run(self.run.id, "RUNNING")
        if FAILURE_TAG in client.get_run(self.run.id).data.tags:
            client.delete_tag(self.run.id, FAILURE_TAG)

    def _close(self, error: BaseException | None) -> None:
        client, run = self.connection.client, self.run
        if error is None or run.is_finished:
            status = "FINISHED"
        elif isinstance(error, KeyboardInterrupt):
            status = "KILLED"
        else:
            status = "FAILED"
            client.set_tag(run.id, FAILURE_TAG, str(error)[:LONGEST_VALUE])
        if client.get_run(run.id).info.status != status:
            client.set_terminated(run.id, status)

    def _send_missing(self) -> None:
        """Each part ends with a tag that holds a digest of what was sent."""
        client, run = self.connection.client, self.run
        parts = {stage: run.stage_folder(stage) / RESULT for stage in STAGES if run.is_done(stage)}
        parts |= {"config": run.folder / "config.json", "report": run.report}
        logged = client.get_run(run.id).data
        for part, file in parts.items():
            if not file.exists():
                continue
            tag, digest = f"vae-tf.sent.{part}", hashlib.sha256(file.read_bytes()).hexdigest()[:16]
            if logged.tags.get(tag) == digest:
                continue
            if part in STAGES:
                self._log_stage(part, digest)
            else:
                client.log_artifact(run.id, str(file))
            if part == "config":
                # MLflow lets no parameter change.
                params = self._params()
                new = [Param(key, params[key]) for key in params if key not in logged.params]
                client.log_batch(run.id, params=new)
            client.set_tag(run.id, tag, digest)

    def _log_stage(self, stage: str, digest: str) -> None:
        client, run = self.connection.client, self.run
        result, folder = run.result(stage), run.stage_folder(stage)
        if stage == "ingest":
            self._log_origin(result["fingerprint"])
        elif stage == "train":
            self._log_history(result["history"])
            client.log_artifact(run.id, str(run.model_file))
        elif stage == "evaluate":
            for picture in sorted(folder.glob("*.png")):
                client.log_artifact(run.id, str(picture), "pictures")
            by_latent = enumerate(result["kl_per_dimension"])
            moment = _finished_at(folder)
            client.log_batch(
                run.id, [Metric("kl_per_dimension", kl, moment, i) for i, kl in by_latent]
            )
        else:
            model_id = log_model(client, run, self._params(), digest)
            client.log_batch(run.id, self._stage_metrics("evaluate", model_id))
            client.set_tag(run.id, MODEL_TAG, model_id)
        client.log_batch(run.id, self._stage_metrics(stage))

    def _stage_metrics(self, stage: str, model_id: str | None = None) -> list[Metric]:
        """Stamped with the stage's own time, so that MLflow drops them if they are sent twice."""
        run = self.run
        result, moment = run.result(stage), _finished_at(run.stage_folder(stage))
        # A figure with a curve ends that curve. The UI draws the others, at step 0, as bars.
        last = run.result("train")["history"][-1] if stage == "evaluate" else {}
        figures = result.get("metrics", {}) | {f"{stage}_seconds": result["seconds"]}
        return [
            Metric(name, value, moment, last["step"] if name in last else 0, model_id)
            for name, value in figures.items()
        ]

    def _log_origin(self, fingerprint: str) -> None:
        client, run = self.connection.client, self.run
        environment = run.folder / "environment.json"
        tags = {f"version.{name}": version for name, version in read_json(environment).items()}
        tags |= {"data.fingerprint": fingerprint, "mlflow.source.name": "vae-tf"}
        client.log_batch(run.id, tags=[RunTag(*tag) for tag in tags.items()])
        client.log_artifact(run.id, str(environment))
        source = run.config.data.source
        data = Dataset(
            Path(source).name or source, fingerprint, "local", json.dumps({"uri": source})
        )
        client.log_inputs(run.id, [DatasetInput(data, [InputTag("mlflow.data.context", "train")])])

    def _log_history(self, entries: list[dict[str, float]]) -> None:
        """A resumed run repeats the steps since its checkpoint, and those are sent only once."""
        client, run = self.connection.client, self.run
        if self._logged_steps is None:
            logged = client.get_metric_history(run.id, "validation_loss")
            self._logged_steps = {metric.step for metric in logged}
        for entry in entries:
            if (step := int(entry["step"])) in self._logged_steps:
                continue
            moment = int(1000 * (run.record["created"] + entry["seconds"]))
            figures = [Metric(name, entry[name], moment, step) for name in entry if name != "step"]
            client.log_batch(run.id, figures)
            self._logged_steps.add(step)

    def _params(self) -> dict[str, str]:
        settings = self.run.config.model_dump(mode="json", exclude={"name", "promote", "report"})
        return {key: str(value)[:LONGEST_VALUE] for key, value in flatten(settings).items()}


def _finished_at(folder: Path) -> int:
    return int(1000 * (folder / RESULT).stat().st_mtime)

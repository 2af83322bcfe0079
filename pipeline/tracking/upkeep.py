"""Keeping MLflow's records true to the store: for `clean`, and before the UI opens."""

from pathlib import Path

from ..records import Recorded
from ..run import Run
from .connection import Connection
from .logged_model import models_of
from .registry import if_exists


def registered_versions(work: Recorded) -> list[str]:
    with Connection.of(work).using() as client:
        versions = client.search_model_versions(f"run_id = '{work.id}'")
    return [f"models:/{version.name}/{version.version}" for version in versions]


def artifact_folders(work: Recorded) -> list[Path]:
    """Those inside the store. A server frees its own, with `mlflow gc`."""
    with Connection.of(work).using() as client:
        models = if_exists(models_of, client, work.id) or []
    names = [work.id, *(f"models/{model.model_id}" for model in models)]
    return [folder for name in names if (folder := work.store / "artifacts" / name).exists()]


def delete(work: Recorded) -> None:
    with Connection.of(work).using() as client:
        for model in if_exists(models_of, client, work.id) or []:
            client.delete_logged_model(model.model_id)
        if_exists(client.delete_run, work.id)


def close_dead_runs(connection: Connection) -> None:
    """A process that was killed outright had no chance to say so."""
    with connection.using() as client:
        for run in Run.all(connection.store):
            if not run.is_readable or run.is_new or run.record["server"]:
                continue
            if status := {"interrupted": "KILLED", "failed": "FAILED"}.get(run.status):
                logged = if_exists(client.get_run, run.id)
                if logged and (logged.info.status, logged.info.lifecycle_stage) == (
                    "RUNNING",
                    "active",
                ):
                    client.set_terminated(run.id, status)

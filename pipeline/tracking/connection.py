"""A client for the store's database, or for the server that `MLFLOW_TRACKING_URI` names."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

import mlflow
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from vae_tf.errors import RunError

from ..records import Recorded
from . import database

EXPERIMENT = "vae-tf"
# Opens the experiment in the UI's view for model training.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}

# MLflow prints the traceback of each database error that it raises, and `using` reports those.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)


class Connection:
    """`server` is None for the store's own database."""

    def __init__(self, store: Path, server: str | None) -> None:
        self.store, self.server = store, server
        self.uri = server or database.database_uri(store)
        # Fit to be shown and stored.
        self.address = _without_password(self.uri)

    @classmethod
    def configured(cls, store: Path) -> Self:
        uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        is_own = Path(uri.removeprefix("sqlite:///")).resolve() == store.resolve() / "mlflow.db"
        return cls(store, None if is_own or not uri else uri)

    @classmethod
    def of(cls, work: Recorded) -> Self:
        """Where a run was begun. The environment may give its server's password or new address."""
        server = work.record["server"]
        return cls(work.store, server and (cls.configured(work.store).server or server))

    @cached_property
    def client(self) -> mlflow.MlflowClient:
        if not self.server:
            with database.store_lock(self.store):
                database.prepare(self.store)
        return mlflow.MlflowClient(self.uri, os.environ.get("MLFLOW_REGISTRY_URI") or self.uri)

    @contextmanager
    def using(self) -> Iterator[mlflow.MlflowClient]:
        """The client, with its failures as one message."""
        try:
            yield self.client
        except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
            reason = _without_password(str(error)).partition("\n")[0]
            if "Max retries exceeded" in reason:
                reason = "the server does not answer"
            raise RunError(f"cannot use MLflow at {self.address}: {reason}") from error

    def experiment_id(self) -> str:
        client, name = self.client, os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
        if (experiment := client.get_experiment_by_name(name)) is None:
            root = None if self.server else database.artifact_root(self.store)
            tags = EXPERIMENT_TAGS | ({database.IN_STORE_TAG: "true"} if root else {})
            try:
                return client.create_experiment(name, root, tags)
            except MlflowException:
                # Another process may have been quicker.
                if (experiment := client.get_experiment_by_name(name)) is None:
                    raise
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


def _without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)

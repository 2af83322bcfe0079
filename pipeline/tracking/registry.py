"""Registered models: their versions, their aliases, and the exports inside them."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import mlflow
from filelock import FileLock
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path

from vae_tf.errors import InputError

from ..folders import whole_folder
from .connection import Connection
from .logged_model import export_in

REFERENCE = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[\w-]+)|/(?P<version>\d+))")


def if_exists(request: Callable[..., Any], *arguments: Any) -> Any:
    """The answer, or None if MLflow has no such thing."""
    try:
        return request(*arguments)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def version_at(client: mlflow.MlflowClient, name: str, alias: str) -> ModelVersion | None:
    model = if_exists(client.get_registered_model, name)
    number = model and model.aliases.get(alias)
    return client.get_model_version(name, str(number)) if number else None


def export_at(store: Path, reference: str) -> Path:
    """The export that `models:/NAME@ALIAS` or `models:/NAME/VERSION` names."""
    if not (parts := REFERENCE.fullmatch(reference)):
        raise InputError(f"write {reference} as models:/NAME@ALIAS or models:/NAME/VERSION")
    connection, name = Connection.configured(store), parts["name"]
    if not connection.server and not (store / "mlflow.db").exists():
        raise InputError(f"there are no registered models in {store}; `vae-tf promote` adds one")
    with connection.using() as client:
        if parts["alias"]:
            version = version_at(client, name, parts["alias"])
        else:
            version = if_exists(client.get_model_version, name, parts["version"])
        if version is None:
            known = [
                f"models:/{model.name}@{alias}"
                for model in client.search_registered_models(max_results=20)
                for alias in model.aliases
            ]
            advice = f"try {', '.join(known)}" if known else "`vae-tf promote RUN` registers one"
            raise InputError(f"there is no model {reference}; {advice}")
        return export_of(connection, version)


def export_of(connection: Connection, version: ModelVersion) -> Path:
    """In place if it is on this disk, and otherwise downloaded once into the store."""
    uri = connection.client.get_model_version_download_uri(version.name, version.version)
    if urlparse(uri).scheme in ("", "file"):
        folder = Path(local_file_uri_to_path(uri))
    else:
        key = hashlib.sha256(f"{connection.address} {uri}".encode()).hexdigest()[:16]
        folder = connection.store / "downloads" / key
        with FileLock(connection.store / "locks" / "downloads"):
            if not folder.exists():
                with whole_folder(folder) as partial:
                    mlflow.artifacts.download_artifacts(
                        uri, dst_path=str(partial), tracking_uri=connection.uri
                    )
    if (export := export_in(folder)) is None:
        raise InputError(f"version {version.version} of {version.name} holds no vae-tf export")
    return export

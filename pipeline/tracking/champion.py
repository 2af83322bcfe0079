"""The alias `champion` of one registered model."""

import json

from mlflow.entities.model_registry import ModelVersion
from mlflow.utils.mlflow_tags import MLFLOW_MODEL_VERSIONS as LINKS_TAG

from vae_tf.errors import InputError, RunError

from .connection import Connection
from .database import store_lock
from .registry import if_exists, version_at
from .tracker import MODEL_TAG

ALIAS = "champion"
# On a version: the one it took the alias from, and the units of its log-likelihoods.
REPLACED_TAG, UNITS_TAG = "vae-tf.replaced", "vae-tf.units"


class Champion:
    """`version` held the alias when this was made; None if no version did."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name
        self.reference = f"models:/{name}@{ALIAS}"
        with connection.using() as client:
            self.version = version_at(client, name, ALIAS)

    def model_of(self, run_id: str) -> str:
        """The id of the logged model that holds the run's newest export."""
        with self.connection.using() as client:
            return client.get_run(run_id).data.tags[MODEL_TAG]

    def is_held_by(self, model_id: str) -> bool:
        return self.version is not None and self.version.tags.get(MODEL_TAG) == model_id

    def replace(self, run_id: str, model_id: str, units: str, description: str) -> ModelVersion:
        with self.connection.using() as client, store_lock(self.connection.store):
            compared, now = self.version, version_at(client, self.name, ALIAS)
            if (compared and compared.version) != (now and now.version):
                raise RunError(f"{self.reference} changed during the checks; promote again")
            if not if_exists(client.get_registered_model, self.name):
                client.create_registered_model(self.name)
            tags = {MODEL_TAG: model_id, UNITS_TAG: units}
            tags |= {REPLACED_TAG: str(now.version)} if now else {}
            # MLflow would look up a source of the form models:/ID in its default database.
            model = client.get_logged_model(model_id)
            version = client.create_model_version(
                self.name,
                model.artifact_location,
                run_id,
                tags,
                None,
                description,
                model_id=model_id,
            )
            # The link from the logged model's page to its registered versions.
            links = json.loads(model.tags.get(LINKS_TAG, "[]"))
            links.append({"name": self.name, "version": version.version})
            client.set_logged_model_tags(model_id, {LINKS_TAG: json.dumps(links)})
            client.set_registered_model_alias(self.name, ALIAS, version.version)
        return version

    def roll_back(self) -> ModelVersion:
        if self.version is None:
            raise InputError(f"there is no {self.reference} to roll back; check --name")
        with self.connection.using() as client:
            number = self.version.tags.get(REPLACED_TAG)
            if not (former := number and if_exists(client.get_model_version, self.name, number)):
                raise InputError(
                    f"{self.reference} is version {self.version.version}, "
                    "and there is no earlier champion to go back to"
                )
            client.set_registered_model_alias(self.name, ALIAS, number)
        return former

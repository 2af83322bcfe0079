"""An export, packed as an MLflow model that needs nothing from vae-tf to be installed."""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow.entities import LoggedModelOutput

import vae_tf

from .. import pyfunc
from ..run import Run

# What the model imports, besides the copy of vae_tf that it carries.
PACKAGES = ("mlflow", "numpy", "pandas", "pillow", "pyarrow", "pydantic", "tensorflow")
LOADER = "vae_tf_pyfunc"
EXPORT_TAG = "vae-tf.export"


def models_of(client: mlflow.MlflowClient, run_id: str) -> list:
    experiment = client.get_run(run_id).info.experiment_id
    return client.search_logged_models([experiment], f"source_run_id = '{run_id}'")


def log_model(client: mlflow.MlflowClient, run: Run, params: dict[str, str], digest: str) -> str:
    """Returns the model's id. An earlier try for the same export is completed, not repeated."""
    begun = [model for model in models_of(client, run.id) if model.tags.get(EXPORT_TAG) == digest]
    logged = client.get_run(run.id)
    model = next(iter(begun), None) or client.create_logged_model(
        logged.info.experiment_id, "model", run.id, {EXPORT_TAG: digest}, params
    )
    id = model.model_id
    description = mlflow.models.Model(
        artifact_path=model.artifact_location, run_id=run.id, model_uuid=id, model_id=id
    )
    description.signature = pyfunc.signature()
    with tempfile.TemporaryDirectory(".partial", ".model.", run.folder) as scratch:
        loader = shutil.copyfile(pyfunc.__file__, Path(scratch, f"{LOADER}.py"))
        mlflow.pyfunc.save_model(
            packed := str(Path(scratch, "model")),
            loader_module=LOADER,
            data_path=str(run.export),
            code_paths=[str(Path(vae_tf.__file__).parent), str(loader)],
            pip_requirements=[f"{name}=={version(name)}" for name in PACKAGES],
            mlflow_model=description,
        )
        client.log_model_artifacts(id, packed)
    client.finalize_logged_model(id, "READY")
    if not logged.outputs or id not in [output.model_id for output in logged.outputs.model_outputs]:
        client.log_outputs(run.id, [LoggedModelOutput(id, step=0)])
    return id


def export_in(model: Path) -> Path | None:
    return next((file.parent for file in model.glob("**/data/*/saved_model.pb")), None)

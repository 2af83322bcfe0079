"""A run's record in MLflow."""

import os
import time
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

import vae_tf

from .environment import versions
from .run import Run

EXPERIMENT = "vae-tf"
# What the logged model imports, besides the copy of vae_tf that it carries.
SERVING_PACKAGES = ("mlflow", "numpy", "pandas", "pillow", "pyarrow", "pydantic", "tensorflow")


def tracking_uri(store: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{store.resolve() / 'mlflow.db'}"


class Tracker:
    def __init__(self, store: Path) -> None:
        store.mkdir(parents=True, exist_ok=True)
        # Two processes that create the database at once both crash.
        with FileLock(store / ".mlflow.lock"):
            self.client = mlflow.MlflowClient(tracking_uri(store))
            experiment = self.client.get_experiment_by_name(EXPERIMENT)
            self.experiment_id = (
                experiment.experiment_id
                if experiment
                else self.client.create_experiment(
                    EXPERIMENT, (store.resolve() / "artifacts").as_uri()
                )
            )

    def start(self, name: str | None) -> dict[str, Any]:
        """Opens an MLflow run, and returns what the run's folder records of it."""
        info = self.client.create_run(self.experiment_id, run_name=name).info
        return {"id": info.run_id, "name": info.run_name, "created": time.time()}

    def log_setup(self, run: Run) -> None:
        self.client.update_run(run.id, "RUNNING")
        fingerprint = run.result("ingest")["fingerprint"]
        tags = {f"version.{name}": version for name, version in versions().items()}
        tags["data.fingerprint"] = fingerprint
        self.client.log_batch(run.id, tags=[RunTag(*tag) for tag in tags.items()])
        data = Dataset(Path(run.config.data.source).name, fingerprint[:32], "local", "{}")
        self.client.log_inputs(run.id, [DatasetInput(data)])
        self._log_params(run)

    def log_step(self, run: Run, entry: dict[str, float]) -> None:
        figures = {name: value for name, value in entry.items() if name != "step"}
        self._log_metrics(run, figures, int(entry["step"]))

    def log_stage(self, run: Run, stage: str) -> None:
        result = run.result(stage)
        step = run.result("train")["metrics"]["steps"] if run.is_done("train") else 0
        self._log_metrics(
            run, {**result.get("metrics", {}), f"{stage}_seconds": result["seconds"]}, step
        )
        if stage == "train":
            self._log_params(run)
            for file in (
                run.folder / "config.json",
                run.folder / "environment.json",
                run.model_file,
            ):
                self.client.log_artifact(run.id, str(file))
        if stage == "evaluate":
            for picture in sorted(run.stage_folder(stage).glob("*.png")):
                self.client.log_artifact(run.id, str(picture), "pictures")
            now = _now()
            by_latent = [
                Metric("kl_per_dimension", kl, now, i)
                for i, kl in enumerate(result["kl_per_dimension"])
            ]
            self.client.log_batch(run.id, by_latent)
        if stage == "export":
            self._log_model(run)

    def finish(self, run: Run, status: str) -> None:
        self.client.set_terminated(run.id, status)

    def _log_params(self, run: Run) -> None:
        params = {}
        for section, settings in run.config.model_dump(mode="json", exclude_none=True).items():
            is_section = isinstance(settings, dict)
            params |= (
                {f"{section}.{k}": v for k, v in settings.items()}
                if is_section
                else {section: settings}
            )
        logged = self.client.get_run(run.id).data.params
        new = [
            Param(key, str(value))
            for key, value in params.items()
            if key not in logged and value not in ([], {})
        ]
        self.client.log_batch(run.id, params=new)

    def _log_metrics(self, run: Run, metrics: dict[str, float], step: int) -> None:
        now = _now()
        self.client.log_batch(
            run.id, [Metric(name, value, now, step) for name, value in metrics.items()]
        )

    def _log_model(self, run: Run) -> None:
        from importlib.metadata import version

        mlflow.set_tracking_uri(self.client.tracking_uri)
        with mlflow.start_run(run.id):
            mlflow.pyfunc.log_model(
                name="model",
                python_model=str(Path(__file__).with_name("pyfunc.py")),
                artifacts={"export": str(run.export)},
                code_paths=[str(Path(vae_tf.__file__).parent)],
                pip_requirements=[f"{name}=={version(name)}" for name in SERVING_PACKAGES],
            )


def _now() -> int:
    return int(time.time() * 1000)

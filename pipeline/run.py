"""A run's folder, where the stages meet."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vae_tf.errors import InputError

from . import config as configuration
from .config import Config
from .folders import read_json, write_json
from .records import Recorded, pick

if TYPE_CHECKING:
    from vae_tf import VAE

    from .dataset import Dataset

STAGES = ("ingest", "train", "evaluate", "export")
RESULT = "result.json"
MODEL = "model.keras"


def load_model(file: Path) -> "VAE":
    import keras

    import vae_tf.model  # noqa: F401  Keras must know the class.

    return keras.models.load_model(file, compile=False)


class Run(Recorded):
    kind = "run"

    def __repr__(self) -> str:
        return f"<Run {self.name}, {self.status}, in {self.folder}>"

    @property
    def config(self) -> Config:
        """Every setting, once the data is ingested; until then, those that were given."""
        stored = self.record["settings"] if self.is_new else read_json(self.folder / "config.json")
        return configuration.validate(stored)

    def write_config(self, config: Config) -> None:
        write_json(self.folder / "config.json", config.model_dump(mode="json"))

    def amend_config(self, overrides: dict[str, Any]) -> None:
        """Records what only became known while running, such as the steps that fit in `--time`."""
        amended = configuration.merge(self.config.model_dump(), configuration.nest(overrides))
        self.write_config(configuration.validate(amended))

    @cached_property
    def dataset(self) -> "Dataset":
        from .dataset import Dataset

        return Dataset(self.store / "data" / self.result("ingest")["fingerprint"])

    @cached_property
    def model(self) -> "VAE":
        self._require("train")
        return load_model(self.model_file)

    @property
    def model_file(self) -> Path:
        return self.folder / "train" / MODEL

    @property
    def initial_model_file(self) -> Path:
        """This run's own copy of the model that `train.init_from` named."""
        return self.folder / "ingest" / MODEL

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def export(self) -> Path:
        """The newest version, in TensorFlow Serving's layout."""
        self._require("export")
        versions = (path.parent for path in self.folder.glob(f"export/[0-9]*/{RESULT}"))
        return max(versions, key=lambda path: int(path.name))

    def stage_folder(self, stage: str) -> Path:
        return self.export if stage == "export" else self.folder / stage

    def is_done(self, stage: str) -> bool:
        pattern = "export/[0-9]*" if stage == "export" else stage
        return not self.is_new and any(self.folder.glob(f"{pattern}/{RESULT}"))

    def result(self, stage: str) -> dict[str, Any]:
        self._require(stage)
        return read_json(self.stage_folder(stage) / RESULT)

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        return {stage: self.result(stage) for stage in STAGES if self.is_done(stage)}

    @property
    def metrics(self) -> dict[str, float]:
        results = self.results.values()
        return {name: value for done in results for name, value in done.get("metrics", {}).items()}

    @property
    def is_finished(self) -> bool:
        return all(map(self.is_done, STAGES))

    @property
    def status(self) -> str:
        if self.is_busy:
            return "running"
        if self.is_finished:
            return "finished"
        return "failed" if self.record.get("failure") else "interrupted"

    def _require(self, stage: str) -> None:
        if not self.is_done(stage):
            why = self.record.get("failure") or f"`vae-tf resume {self.id}` finishes it"
            raise InputError(f"run {self.name} has not finished its {stage} stage: {why}")


def find_run(store: Path, reference: str) -> Run:
    return pick(Run.all(store), reference, store)

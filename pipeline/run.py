"""A run's folder, where the stages meet."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from vae_tf.errors import InputError

from . import config as configuration
from .config import Config
from .environment import versions
from .folders import whole_folder

if TYPE_CHECKING:
    from vae_tf import VAE

    from .dataset import Dataset

FORMAT_VERSION = 1
STAGES = ("ingest", "train", "evaluate", "export")
RESULT = "result.json"
MODEL = "model.keras"


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, content: Any) -> None:
    """Whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    partial.replace(path)


@dataclass
class Run:
    """`<store>/runs/<id>`, where the id is also the MLflow run's."""

    folder: Path

    def __post_init__(self) -> None:
        self.record: dict[str, Any] = read_json(self.folder / "run.json")
        if self.record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"run {self.id} has format version {self.record['format_version']}, but this "
                f"vae-tf reads up to {FORMAT_VERSION}; upgrade vae-tf"
            )

    @classmethod
    def create(
        cls, store: Path, record: dict[str, Any], config: Config, ingested: dict[str, Any]
    ) -> Self:
        """A run exists only once its data is ingested, so that bad input leaves nothing behind."""
        final = store.resolve() / "runs" / record["id"]
        with whole_folder(final) as folder:
            write_json(folder / "run.json", {"format_version": FORMAT_VERSION, **record})
            write_json(folder / "config.json", config.model_dump(mode="json"))
            write_json(folder / "environment.json", versions())
            (folder / "ingest").mkdir()
            write_json(folder / "ingest" / RESULT, ingested)
        return cls(final)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def name(self) -> str:
        return self.record["name"]

    @property
    def store(self) -> Path:
        return self.folder.parent.parent

    @property
    def config(self) -> Config:
        return configuration.validate(read_json(self.folder / "config.json"))

    def amend_config(self, overrides: dict[str, Any]) -> None:
        """Records what only became known while running, such as the steps that fit in `--time`."""
        amended = configuration.merge(self.config.model_dump(), configuration.nest(overrides))
        config = configuration.validate(amended)
        write_json(self.folder / "config.json", config.model_dump(mode="json"))

    @cached_property
    def dataset(self) -> "Dataset":
        from .dataset import Dataset

        return Dataset(self.store / "data" / self.result("ingest")["fingerprint"])

    @cached_property
    def model(self) -> "VAE":
        import keras

        import vae_tf.model  # noqa: F401  Keras must know the class.

        return keras.models.load_model(self.model_file, compile=False)

    @property
    def model_file(self) -> Path:
        return self.folder / "train" / MODEL

    @property
    def export(self) -> Path:
        """The newest version, in TensorFlow Serving's layout."""
        numbers = [int(path.name) for path in self.folder.glob("export/[0-9]*")]
        if not numbers:
            raise InputError(f"run {self.name} has no export yet; try `vae-tf resume {self.id}`")
        return self.folder / "export" / str(max(numbers))

    def stage_folder(self, stage: str) -> Path:
        return self.export if stage == "export" else self.folder / stage

    def is_done(self, stage: str) -> bool:
        pattern = "export/[0-9]*" if stage == "export" else stage
        return any(self.folder.glob(f"{pattern}/{RESULT}"))

    def result(self, stage: str) -> dict[str, Any]:
        return read_json(self.stage_folder(stage) / RESULT)

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        return {stage: self.result(stage) for stage in STAGES if self.is_done(stage)}

    @property
    def metrics(self) -> dict[str, float]:
        results = self.results.values()
        return {name: value for done in results for name, value in done.get("metrics", {}).items()}


def all_runs(store: Path) -> list[Run]:
    """Oldest first."""
    runs = [Run(record.parent) for record in store.resolve().glob("runs/[!.]*/run.json")]
    return sorted(runs, key=lambda run: run.record["created"])


def find_run(store: Path, reference: str) -> Run:
    """By id, unique prefix of an id, name (the newest of that name) or `latest`."""
    runs = all_runs(store)
    if not runs:
        raise InputError(f"there are no runs in {store} yet; start one with `vae-tf train`")
    if named := [run for run in runs if reference in (run.name, "latest")]:
        return named[-1]
    matching = [run for run in runs if reference and run.id.startswith(reference)]
    if len(matching) != 1:
        problem = f"{len(matching)} runs start with" if matching else "no run matches"
        raise InputError(f"{problem} {reference!r} in {store}; `vae-tf runs` lists them")
    return matching[0]

"""The store's own SQLite database."""

import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
import sqlalchemy
from filelock import FileLock

from ..folders import remove_partials, whole_file

# Where MLflow keeps absolute paths.
LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
# On an experiment whose artifacts are inside the store, and so move with it.
IN_STORE_TAG = "vae-tf.in_store"


def database_uri(store: Path) -> str:
    return _uri(store.resolve() / "mlflow.db")


def artifact_root(store: Path) -> str:
    return (store.resolve() / "artifacts").as_uri()


def store_lock(store: Path) -> FileLock:
    return FileLock(store / "locks" / "mlflow")


def prepare(store: Path) -> None:
    """Creates the database, or points it at the store's present place. Call under `store_lock`."""
    file = store.resolve() / "mlflow.db"
    if not file.exists():
        remove_partials(store)
        # A database whose creation was cut short could never be opened.
        with whole_file(file) as partial:
            mlflow.MlflowClient(_uri(partial)).search_experiments(max_results=1)
    root = artifact_root(store)
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        former_roots = database.execute(
            "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags "
            "USING (experiment_id) WHERE key = ? AND artifact_location != ?",
            (IN_STORE_TAG, root),
        ).fetchall()
        for (former,) in former_roots:
            for table, column in LOCATIONS:
                database.execute(
                    f"UPDATE {table} SET {column} = :root || substr({column}, length(:former) + 1) "
                    f"WHERE substr({column}, 1, length(:former)) = :former",
                    {"root": root, "former": former},
                )


def _uri(file: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(file)).render_as_string()

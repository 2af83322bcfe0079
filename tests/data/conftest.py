import numpy as np
import pandas as pd
import pytest

from vae_tf.errors import InputError
from vae_tf_pipeline.data_config import DataConfig
from vae_tf_pipeline.dataset import SPLITS
from vae_tf_pipeline.ingest import ingest


@pytest.fixture
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def ingested(cache):
    """Ingests a path, a name, an array or a DataFrame with the given `data.*` settings."""

    def run(source, seed=0, **settings):
        if isinstance(source, np.ndarray | pd.DataFrame):
            return ingest(DataConfig(**settings), cache, seed, source)
        return ingest(DataConfig(source=str(source), **settings), cache, seed)

    return run


@pytest.fixture
def refusal(ingested, cache):
    """The message of an ingest that must fail, and must leave nothing behind."""

    def run(source, **settings):
        before = set(cache.iterdir())
        with pytest.raises(InputError) as caught:
            ingested(source, **settings)
        assert set(cache.iterdir()) == before
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return run


@pytest.fixture(scope="session")
def contents():
    """All splits of a data set, ordered by ID: a DataFrame indexed by it, or the pixels."""

    def get(dataset):
        batches = [batch for split in SPLITS for batch in dataset.batches(split, 10_000)]
        ids = np.concatenate([batch.ids for batch in batches])
        if dataset.schema.type == "images":
            return np.concatenate([batch.examples for batch in batches])[np.argsort(ids)]
        return pd.concat([batch.examples for batch in batches]).set_axis(ids).sort_index()

    return get


@pytest.fixture(scope="session")
def kinds():
    return lambda dataset: {column.name: column.kind for column in dataset.schema.columns}


@pytest.fixture
def orders():
    random, rows = np.random.default_rng(0), 120
    return pd.DataFrame(
        {
            "order": [f"A{number:04}" for number in range(rows)],
            "city": random.choice(["Zürich", "São Paulo", "New York", "Málaga"], rows),
            "amount": random.lognormal(7, 1, rows).round(2),
            "items": random.poisson(3, rows),
            "change": np.where(random.random(rows) < 0.1, np.nan, random.normal(0, 3, rows)).round(
                1
            ),
            "paid": random.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(300, size=rows), "D"),
        }
    )


@pytest.fixture
def saved(tmp_path):
    """Writes text, bytes or a DataFrame as CSV into a file, and gives its path."""

    def save(content, name="table.csv", encoding="utf-8", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(**{"index": False, **options})
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return file

    return save

import json

import pandas as pd
import pytest

import vae_tf
from vae_tf_pipeline.cli import main


@pytest.fixture(scope="session")
def table_model(table_run):
    return vae_tf.load(table_run["export"])


@pytest.fixture(scope="session")
def image_model(image_run):
    return vae_tf.load(image_run["export"])


@pytest.fixture(scope="session")
def machines(table_file):
    return pd.read_csv(table_file)


@pytest.fixture
def job(table_run, image_run, table_model, image_model, capsys, monkeypatch):
    """Runs a command in this process, with `machines` or `digits` loaded already."""
    loaded = {model.folder: model for model in (table_model, image_model)}
    load = vae_tf.load
    monkeypatch.setattr(vae_tf, "load", lambda export: loaded.get(export) or load(export))

    def run(command, model, *arguments, status=0):
        store = (image_run if model == "digits" else table_run)["store"]
        found = main([command, str(model), *map(str, arguments), "--store", store, "--json"])
        printed = json.loads(capsys.readouterr().out)
        assert found == status, printed
        return printed

    return run

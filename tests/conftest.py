import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import settings

import vae_tf_pipeline  # noqa: F401  Sets the libraries' defaults before any of them loads.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("VAE_TF_TEST_DATA", "../shared/data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no public test data at {folder}; set VAE_TF_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs `vae-tf` as a real process."""

    def run(*arguments, store, check=True, **options):
        command = [Path(sys.executable).with_name("vae-tf"), *arguments, "--store", store]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        assert done.returncode == 0 or not check, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """`made_once(name, make)` is the JSON that `make(folder)` gave the first worker to ask."""
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent

    def get(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (record := root / f"{name}.json").exists():
                (root / name).mkdir(exist_ok=True)
                record.write_text(json.dumps(make(root / name)))
        return json.loads(record.read_text())

    return get


@pytest.fixture(scope="session")
def make_machines():
    """Machine readings with every kind of column, and gaps in two."""

    def make(rows, seed):
        random = np.random.default_rng(seed)
        site = random.choice(3, rows, p=[0.5, 0.3, 0.2])
        load = random.normal(size=rows)
        temperature = (40 + 15 * site + 4 * load + random.normal(size=rows)).round(1)
        return pd.DataFrame(
            {
                "unit": [f"U-{number:05}" for number in range(rows)],
                "site": np.array(["north", "south", "=1+1"])[site],
                "Temperature (°C)": np.where(random.random(rows) < 0.1, np.nan, temperature),
                "pressure": (1e8 + 50 * load + 5 * random.normal(size=rows)).round(2),
                "faults": random.poisson(np.exp(0.7 * load)),
                "refund": np.where(load > 1, random.lognormal(3, 1, rows).round(2), 0),
                "shift": np.where(
                    random.random(rows) < 0.05, "", np.where(load > 0, "day", "night")
                ),
                "checked": pd.Timestamp("2024-01-01")
                + pd.to_timedelta(site * 100 + random.integers(90, size=rows), "D"),
                "voltage": 230,
                "note": [f"seen by the crew on round {number}, all well" for number in range(rows)],
                "grade": np.where(load > 0.5, "high", "low"),
            }
        )

    return make


@pytest.fixture(scope="session")
def table_file(made_once, make_machines):
    def make(folder):
        make_machines(2000, seed=0).to_csv(folder / "machines.csv", index=False)
        return str(folder / "machines.csv")

    return Path(made_once("table_file", make))


def _trained(cli, folder, *arguments):
    done = cli("train", *arguments, "--json", store=folder / "store")
    return json.loads(done.stdout) | {"store": str(folder / "store")}


@pytest.fixture(scope="session")
def table_run(made_once, cli, table_file):
    """What `train --json` printed, and the `store`. Copy the store before changing it."""
    options = ("--label", "grade", "--steps", 600, "--name", "machines")
    return made_once("table_run", lambda folder: _trained(cli, folder, table_file, *options))


@pytest.fixture(scope="session")
def image_run(made_once, cli):
    """The same for a short run on mnist-5k."""
    options = ("--steps", 300, "--set", "model.width=64", "--name", "digits")
    return made_once("image_run", lambda folder: _trained(cli, folder, *options))

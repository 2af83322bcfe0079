import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from operating import bars, tiny

import vae_tf  # noqa: F401  In full, before `command` asks for lazy imports.
from vae_tf_pipeline.cli import main


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """No test may reach a tracking server or a cluster that the developer has set."""
    for name in (
        "MLFLOW_TRACKING_URI",
        "MLFLOW_REGISTRY_URI",
        "MLFLOW_EXPERIMENT_NAME",
        "TF_CONFIG",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def command(capsys, monkeypatch):
    """`vae-tf ... --json` in this process, which spares a start of TensorFlow."""
    # `main` would otherwise leave this set for the tests that follow.
    monkeypatch.setenv("VAE_TF_LAZY_IMPORT", "1")

    def run(*arguments, store, status=0):
        handler = signal.getsignal(signal.SIGTERM)
        capsys.readouterr()
        try:
            ended = main([*map(str, arguments), "--store", str(store), "--json"])
        finally:
            signal.signal(signal.SIGTERM, handler)
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return json.loads(printed.out)

    return run


@pytest.fixture(scope="session")
def bars_file(made_once):
    def make(folder):
        np.save(folder / "bars.npy", bars(200))
        return str(folder / "bars.npy")

    return Path(made_once("bars_file", make))


@pytest.fixture
def bars_run(made_once, command, bars_file):
    """An unbroken run with the settings of `tiny()`. Copy its store before changing it."""

    def make(folder):
        done = command("train", bars_file, *tiny(), "--name", "bars", store=folder / "store")
        return done | {"store": str(folder / "store")}

    return made_once("bars_run", make)


@pytest.fixture
def bars_store(bars_run, tmp_path):
    return shutil.copytree(bars_run["store"], tmp_path / "store")


@pytest.fixture
def browser(tmp_path):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    flags = [
        *("headless", "disable-gpu", "disable-quic", "disable-dev-shm-usage", "no-first-run"),
        *("disable-background-networking", "disable-component-update", "disable-sync"),
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "window-size=1400,1000",
        f"user-data-dir={tmp_path / 'profile'}",
        # Chromium does not start as root with its sandbox on.
        *["no-sandbox"] * (os.geteuid() == 0),
    ]
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome

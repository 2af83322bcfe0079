"""What earlier releases stored must open, and answer as it did. `make.py` made the archives."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vae_tf
from vae_tf_pipeline.examples import examples_of
from vae_tf_pipeline.models import find_export
from vae_tf_pipeline.ranking import ranked
from vae_tf_pipeline.records import FORMAT_VERSION
from vae_tf_pipeline.report import write_report
from vae_tf_pipeline.run import find_run


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_stored_run_and_its_export_answer_as_they_did(stored):
    rows, answers = (pd.read_csv(stored / name) for name in ("rows.csv", "answers.csv"))
    served = vae_tf.load(find_export(stored / "store", "stored"))
    found = served.embed(rows).join(served.score(rows)).assign(heat=served.impute(rows)["heat"])
    # Another processor may round a filled-in value the other way.
    np.testing.assert_allclose(found[answers.columns], answers, rtol=5e-3, atol=5e-3)

    run = find_run(stored / "store", "stored")
    assert (run.status, run.config.model.latent_size) == ("finished", 2)
    assert ranked([run])["groups"][0]["runs"][0]["metrics"]["steps"] == 100
    batch = run.dataset.head("test", 10)
    centers = run.model.encode(*examples_of(batch, run.model)).center()
    np.testing.assert_allclose(centers, served.embed(batch.examples), atol=1e-3)
    write_report(run)
    assert f"{run.metrics['test_nll']:.2f}" in run.report.read_text("utf-8")

import sys
from contextlib import ExitStack, contextmanager

import mlflow
import pytest
from operating import answers, assert_same_bits, free_port, running, tiny, wait_until

from vae_tf_pipeline.models import find_export
from vae_tf_pipeline.run import find_run
from vae_tf_pipeline.tracking import Tracker


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")


@contextmanager
def mlflow_server(folder, port):
    line = (sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1)
    places = ("--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "files")
    quiet = ("--uvicorn-opts", "--log-level warning")
    with running(*line, *places, *quiet, cwd=folder, env={"MLFLOW_TRACKING_URI": ""}) as server:
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/health"), server)
        yield


def test_training_outlives_the_server_and_resume_sends_the_rest(
    command, bars_file, bars_run, tmp_path, monkeypatch, caplog
):
    port, store, log_step = free_port(), tmp_path / "store", Tracker.log_step
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url := f"http://user:secret@127.0.0.1:{port}")
    with ExitStack() as server:
        server.enter_context(mlflow_server(tmp_path, port))

        def log_until_the_server_goes(tracker, entry):
            if entry["step"] == 60:
                server.close()
            log_step(tracker, entry)

        monkeypatch.setattr(Tracker, "log_step", log_until_the_server_goes)
        done = command("train", bars_file, *tiny(), store=store)
    assert f"`vae-tf resume {done['run_id']}` sends what is missing" in caplog.text
    assert_same_bits(done["model"], bars_run["model"])
    assert "secret" not in caplog.text + str(find_run(store, "latest").record)
    assert "does not answer" in command("clean", "latest", store=store, status=1)["error"]

    with mlflow_server(tmp_path, port):
        # The run remembers its server.
        monkeypatch.delenv("MLFLOW_TRACKING_URI")
        command("resume", "latest", store=store)
        client = mlflow.MlflowClient(url)
        logged = client.get_run(done["run_id"])
        assert logged.info.status == "FINISHED"
        assert done["metrics"].items() <= logged.data.metrics.items()
        history = client.get_metric_history(done["run_id"], "validation_loss")
        assert sorted(metric.step for metric in history) == list(range(0, 121, 20))
        assert list(tmp_path.glob("files/**/report.html"))

        command("promote", "latest", store=store)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        elsewhere = find_export(tmp_path / "empty", "models:/vae-tf@champion")
        graph = (find_run(store, "latest").export / "saved_model.pb").read_bytes()
        assert (elsewhere / "saved_model.pb").read_bytes() == graph
        assert command("ui", store=store)["url"] == f"http://127.0.0.1:{port}"
    assert not (store / "mlflow.db").exists()


def test_a_server_that_is_away_at_the_start_is_one_message(
    command, bars_file, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url := f"http://127.0.0.1:{free_port()}")
    refusal = command("train", bars_file, *tiny(), store=tmp_path, status=1)
    assert refusal["error"] == f"cannot use MLflow at {url}: the server does not answer"
    assert find_run(tmp_path, "latest").status == "failed"

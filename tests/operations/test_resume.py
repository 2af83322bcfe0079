import json
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from operating import (
    VAE_TF,
    assert_one_whole_mlflow_run,
    assert_same_bits,
    bars,
    mlflow_client,
    running,
    struck,
    tiny,
    train_only,
)

from vae_tf_pipeline import config as configuration
from vae_tf_pipeline.run import Run, find_run

# In the order in which a run writes them.
PLACES = (
    r"/data/\.\w+\.\w+\.partial",
    r"/\.mlflow\.db\.",
    r"/runs/new-\w+/\.(ingest|config|environment)",
    r"/checkpoints/\.\d+\.npz",
    r"/\.train\.\w+\.partial/",
    r"/\.evaluate\.",
    r"/export/\.1\.",
    r"/\.report\.html",
    r"/artifacts/models/",
)
MISHAPS = ("SIGKILL", "SIGTERM", "SIGINT", "full")


def test_resumes_bit_for_bit_past_a_damaged_checkpoint(
    command, bars_file, bars_run, tmp_path, caplog
):
    arguments = ("train", bars_file.name, *tiny(), "--store", tmp_path)
    stopped = struck("SIGTERM", r"/\.0*60\.npz", 1, *arguments, cwd=bars_file.parent)
    run = find_run(tmp_path, "latest")
    assert stopped.returncode == 1 and f"vae-tf resume {run.id}" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert run.status == "interrupted"
    assert mlflow_client(tmp_path).get_run(run.id).info.status == "KILLED"
    newest = max(run.folder.glob("checkpoints/*.npz"))
    content = bytearray(newest.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 300] = b"\xff" * 300
    newest.write_bytes(content)

    done = command("resume", run.id[:6], store=tmp_path)

    assert f"damaged checkpoint {newest}" in caplog.text
    assert_same_bits(done["model"], bars_run["model"])
    assert done["metrics"]["test_nll"] == bars_run["metrics"]["test_nll"]
    assert_one_whole_mlflow_run(tmp_path, run.id)
    assert not list(run.folder.rglob("*.partial")) + list(run.folder.glob("checkpoints"))


def test_a_run_killed_while_ingesting_is_on_record(command, bars_file, tmp_path):
    killed = struck("SIGKILL", PLACES[0], 2, "train", bars_file, "--seed", 7, "--store", tmp_path)
    run = find_run(tmp_path, "latest")
    assert killed.returncode == -signal.SIGKILL
    assert (run.status, run.config.seed) == ("interrupted", 7)
    assert list(tmp_path.glob("data/.*.partial"))
    command("clean", "--unfinished", store=tmp_path)
    assert not list(tmp_path.glob("*/*.partial")) + Run.all(tmp_path)


def test_bad_input_leaves_no_run(command, tmp_path):
    refusal = command("train", tmp_path / "absent.csv", store=tmp_path, status=2)
    assert "absent.csv" in refusal["error"] and not Run.all(tmp_path)


def test_resuming_a_finished_run_changes_nothing(command, bars_store, bars_run):
    done = command("resume", "bars", store=bars_store)
    assert done["seconds"] == bars_run["seconds"]
    assert_one_whole_mlflow_run(bars_store, bars_run["run_id"])


def test_a_run_is_worked_on_by_one_process_at_a_time(command, bars_store):
    with find_run(bars_store, "bars").locked():
        assert find_run(bars_store, "bars").status == "running"
        assert "another process" in command("resume", "bars", store=bars_store, status=2)["error"]


def test_a_failed_run_shows_as_failed(command, bars_file, bars_store):
    options = tiny(model__encoder="absent_module:encoder")
    refusal = command("train", bars_file, *options, store=bars_store, status=2)
    (entry,) = command("runs", store=bars_store)["unranked"]
    assert (entry["status"], entry["failure"]) == ("failed", refusal["error"])
    logged = mlflow_client(bars_store).get_run(entry["run_id"])
    assert (logged.info.status, logged.data.tags["vae-tf.failure"]) == ("FAILED", refusal["error"])


def test_a_stage_that_fails_when_repeated_leaves_the_run_as_it_was(
    command, bars_store, monkeypatch
):
    def no_room(run, folder):
        raise OSError("No space left on device")

    monkeypatch.setattr("vae_tf_pipeline.evaluate.evaluate", no_room)
    options = ("--set", "evaluate.samples=7")
    assert "Make room" in command("evaluate", "bars", *options, store=bars_store, status=1)["error"]
    run = find_run(bars_store, "bars")
    assert (run.status, run.config.evaluate.samples) == ("finished", 5)
    assert_one_whole_mlflow_run(bars_store, run.id)


def test_a_timed_run_can_be_repeated_from_its_config(bars_run, bars_store, tmp_path, monkeypatch):
    from vae_tf_pipeline.training import budget, learner, stage

    # A clock that the steps alone move on, and by more and more, as on a machine that gets busy.
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    advance = learner.Learner.advance

    def slowing(self, rates):
        clock.now += len(rates) * (0.1 + clock.now / 100)
        return advance(self, rates)

    monkeypatch.setattr(learner.Learner, "advance", slowing)
    for module in (budget, stage):
        monkeypatch.setattr(module, "time", clock)
    recorded = find_run(bars_store, "bars").folder / "config.json"
    config = configuration.load(None, recorded, {"train.time": 20})
    timed, result = train_only(config, bars_store, tmp_path / "timed")
    assert 18 < result["seconds"] <= 20
    train = timed.config.train
    assert result["metrics"]["steps"] == (train.stop_at or train.land_at) < 0.8 * train.steps
    assert result["history"][-1]["learning_rate"] < 0.1 * train.learning_rate

    train_only(
        configuration.load(None, timed.folder / "config.json"), bars_store, tmp_path / "again"
    )
    assert_same_bits(tmp_path / "timed/model.keras", tmp_path / "again/model.keras")


def test_one_stall_does_not_end_a_timed_run_early(monkeypatch):
    from vae_tf_pipeline.training import budget

    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(budget, "time", clock)
    allowed, step = budget.Budget(configuration.TrainConfig(time=100), 0.0), 0
    while not (end := allowed.landing(step, 9650)):
        step += 25
        clock.now += 25 if step == 4000 else 0.25
        allowed.observe(step)
    # 96.5 s at 100 steps a second, less the stall.
    assert end == pytest.approx(7175, abs=25) and step <= 0.9 * end


def test_starts_from_another_runs_weights_on_new_data(bars_store, tmp_path):
    np.save(file := tmp_path / "more.npy", bars(200, seed=1))
    settings = {"data.source": str(file), "train.init_from": "latest", "train.steps": 1}
    parent = find_run(bars_store, "bars")
    run, result = train_only(configuration.load(overrides=settings), bars_store, tmp_path / "out")
    assert (run.config.train.init_from, run.config.model.width) == (parent.id, 8)
    untrained, *_, trained = (
        entry["validation_loss"] for entry in parent.result("train")["history"]
    )
    at_start = result["history"][0]["validation_loss"]
    assert abs(at_start - trained) < abs(at_start - untrained) / 2


def test_refuses_to_start_from_weights_that_do_not_fit(command, bars_file, bars_store, table_file):
    wider = ("--from", "bars", "--set", "model.width=9")
    assert (
        "model.width is 8"
        in command("train", bars_file, *wider, store=bars_store, status=2)["error"]
    )
    refusal = command("train", table_file, "--from", "bars", store=bars_store, status=2)
    assert "images of 8 x 6" in refusal["error"]
    assert len(Run.all(bars_store)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(MISHAPS)))
def test_nothing_is_lost_wherever_a_mishap_strikes(seed, cli, made_once, bars_file, tmp_path):
    """Over the seeds, each place meets each mishap, at a random one of its file operations."""

    def unbroken(folder):
        done = struck("list", folder, 0, "train", bars_file, *tiny(), "--json", "--store", folder)
        return json.loads(done.stdout) | {"touched": re.findall("^touched (.*)", done.stderr, re.M)}

    reference, chance = made_once("listed_run", unbroken), random.Random(seed)
    arguments = ("train", bars_file, *tiny())
    for number, place in enumerate(PLACES):
        kind = MISHAPS[(seed + number) % len(MISHAPS)]
        count = sum(bool(re.search(place, path)) for path in reference["touched"])
        done = struck(kind, place, chance.randint(1, count), *arguments, "--store", tmp_path)
        story = f"{kind} at {place}: {done.stderr}"
        assert done.returncode != 0 or "Nothing is lost" in done.stderr, story
        assert "Traceback" not in done.stderr, story
        arguments = ("resume", "latest")
    finished = json.loads(cli(*arguments, "--json", store=tmp_path).stdout)
    assert_same_bits(finished["model"], reference["model"])
    assert finished["metrics"]["test_nll"] == reference["metrics"]["test_nll"]
    assert_one_whole_mlflow_run(tmp_path, finished["run_id"])


@pytest.mark.slow
def test_several_runs_start_at_once_on_a_new_store(table_file, tmp_path):
    shutil.copy(table_file, tmp_path)
    line = (VAE_TF, "train", table_file.name, *tiny(), "--json")
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE}
    with (
        running(*line, **options) as a,
        running(*line, **options) as b,
        running(*line, **options) as c,
    ):
        done = [json.loads(process.communicate()[0]) for process in (a, b, c)]
    client = mlflow_client(tmp_path / "mlruns")
    assert [client.get_run(each["run_id"]).info.status for each in done] == ["FINISHED"] * 3
    assert len({each["run_id"] for each in done}) == 3
    assert_same_bits(done[0]["model"], done[2]["model"])
    assert len(list(Path(tmp_path, "mlruns", "data").glob("[!.]*"))) == 1

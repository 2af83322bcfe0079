import itertools
import math

import pytest
from operating import mlflow_client, tiny

from vae_tf_pipeline import runner
from vae_tf_pipeline.config import Config
from vae_tf_pipeline.run import Run
from vae_tf_pipeline.search_space import SearchSpace


def explored(space, objective):
    past = []
    while len(past) < space.trials:
        settings = space.propose(past)
        past.append({"settings": settings, "value": objective(settings)})
    return past


def test_a_grid_tries_each_combination_once():
    space = SearchSpace(["model.latent_size=2,4,8", "model.prior=standard,vamp"], None, Config())
    tried = [tuple(trial["settings"].values()) for trial in explored(space, lambda settings: None)]
    assert sorted(tried) == sorted(itertools.product([2, 4, 8], ["standard", "vamp"]))


def test_a_search_closes_in_and_can_be_replayed():
    def distance(settings):
        return abs(math.log10(settings["train.learning_rate"]) + 2)

    space = SearchSpace(["train.learning_rate=1e-8:1:log", "model.width=8:64"], 25, Config())
    past = explored(space, distance)
    assert min(trial["value"] for trial in past) < 0.2
    assert space.propose(past[:17]) == past[17]["settings"]


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        ("model.latnet_size=2,4", "did you mean model.latent_size"),
        ("model.latent_size=2,many", "'many'"),
        ("model.likelihood=gaussian,bernoulli", "cannot be compared"),
        ("seed=1,2", "cannot be compared"),
        ("model.beta=1:4", "--trials"),
        ("model.beta=0:4:log", "above zero"),
        ("model.beta", "KEY=VALUE"),
    ],
)
def test_a_wrong_space_is_refused_before_anything_runs(vary, words, command, tmp_path):
    assert words in command("sweep", "--vary", vary, store=tmp_path, status=2)["error"]
    assert not list(tmp_path.iterdir())


def test_a_sweep_nests_its_trials_and_resumes(command, bars_file, tmp_path, monkeypatch):
    vary = ("--vary", "train.learning_rate=1e-6,0.02,1e30")
    run_stage, trained = runner._run_stage, []

    def interrupted_in_second_run(run, stage, *more):
        trained.extend([run.id] * (stage == "train"))
        if len(trained) == 2:
            raise KeyboardInterrupt
        run_stage(run, stage, *more)

    monkeypatch.setattr(runner, "_run_stage", interrupted_in_second_run)
    stopped = command("sweep", bars_file, *tiny(), *vary, store=tmp_path, status=1)
    done = command("resume", "latest", store=tmp_path)

    assert f"vae-tf resume {done['sweep_id']}" in stopped["error"]
    assert trained[1] == trained[2] and len(trained) == 4
    assert sum("diverged" in trial.get("failure", "") for trial in done["trials"]) == 1
    runs = Run.all(tmp_path)
    best = min(runs, key=lambda run: run.metrics.get("validation_nll", math.inf))
    assert (done["best"]["run_id"], best.config.train.learning_rate) == (best.id, 0.02)
    client = mlflow_client(tmp_path)
    parents = [client.get_run(run.id).data.tags["mlflow.parentRunId"] for run in runs]
    assert parents == [done["sweep_id"]] * 3
    parent = client.get_run(done["sweep_id"])
    assert (parent.info.status, parent.data.tags["best.run_id"]) == ("FINISHED", best.id)
    assert len(command("clean", done["name"], store=tmp_path)["runs"]) == 4

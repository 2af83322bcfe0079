import json
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest
from operating import bars, mlflow_client

from vae_tf import InputError, load
from vae_tf_pipeline.folders import read_json, write_json
from vae_tf_pipeline.models import find_export
from vae_tf_pipeline.run import Run, find_run
from vae_tf_pipeline.tracking import Connection


def edit(file, change):
    change(content := read_json(file))
    write_json(file, content)


def sibling(run, id, validation_nll, test_nll=0.0, **ingested):
    """A copy of a run's folder, with other figures."""
    folder = shutil.copytree(run.folder, run.folder.with_name(id))
    edit(folder / "run.json", lambda record: record.update(name=id, token=id))
    figures = {"validation_nll": validation_nll, "test_nll": test_nll}
    edit(folder / "evaluate/result.json", lambda result: result["metrics"].update(figures))
    edit(folder / "ingest/result.json", lambda result: result.update(ingested))
    return Run(folder)


def test_mlflow_holds_the_whole_run(bars_run):
    client = mlflow_client(bars_run["store"])
    run = client.get_run(bars_run["run_id"])
    assert bars_run["metrics"].items() <= run.data.metrics.items()
    assert (run.info.run_name, run.data.params["model.latent_size"]) == ("bars", "3")
    assert run.inputs.dataset_inputs[0].dataset.digest == run.data.tags["data.fingerprint"]
    assert run.data.tags["version.mlflow"] == mlflow.__version__
    model = client.get_logged_model(run.outputs.model_outputs[0].model_id)
    assert "test_nll" in {metric.key for metric in model.metrics}


def test_ranks_by_validation_and_only_what_is_comparable(command, bars_store):
    run = find_run(bars_store, "bars")
    sibling(run, "better", -1e3, test_nll=1e3)
    sibling(run, "worse", 1e3, test_nll=-1e3)
    sibling(run, "other-data", -1e6, fingerprint="0" * 16)
    sibling(run, "other-units", -1e6, units="0" * 16)
    groups = command("runs", store=bars_store)["groups"]
    names = sorted([entry["name"] for entry in group["runs"]] for group in groups)
    assert names == [["better", "bars", "worse"], ["other-data"], ["other-units"]]


@pytest.mark.parametrize("arguments", [["--help"], ["runs"], ["train", "--stepz", "3"]])
def test_quick_commands_load_no_heavy_library(arguments, bars_run):
    line = [sys.executable, "-X", "importtime", "-m", "vae_tf_pipeline", *arguments]
    done = subprocess.run([*line, "--store", bars_run["store"]], capture_output=True, text=True)
    loaded = {each.rpartition("|")[2].strip() for each in done.stderr.splitlines()}
    assert "argparse" in loaded and not loaded & {"numpy", "pandas", "mlflow", "tensorflow"}
    assert done.returncode == (2 if "--stepz" in arguments else 0)


def test_a_newer_format_is_refused_by_name_and_hides_no_other_run(command, bars_store):
    newer = sibling(find_run(bars_store, "bars"), "newer", 0)
    newer.update(format_version=99)
    for name in ("resume", "promote", "clean"):
        assert "format version 99" in command(name, "newer", store=bars_store, status=2)["error"]
    listing = command("runs", store=bars_store)
    assert [entry["status"] for entry in listing["unranked"]] == ["format version 99"]
    assert listing["groups"][0]["runs"][0]["name"] == "bars"


def test_every_way_to_name_a_model(bars_run):
    store, export = Path(bars_run["store"]), Path(bars_run["export"])
    for reference in ("latest", "bars", bars_run["run_id"][:5], str(export), str(export.parent)):
        assert find_export(store, reference) == export
    refusals = {
        "": "no run matches",
        str(store): "no export",
        "models:/absent@champion": "there is no model",
        "models:/absent/1": "there is no model",
        "models:/": "models:/NAME@ALIAS",
    }
    for reference, words in refusals.items():
        with pytest.raises(InputError, match=words):
            find_export(store, reference)


def test_a_moved_store_keeps_its_artifacts_and_models(command, bars_store, bars_run, tmp_path):
    command("promote", "bars", store=bars_store)
    moved = bars_store.rename(tmp_path / "it's 100%41 #é?")
    export = find_export(moved, "models:/vae-tf@champion")
    assert export.is_relative_to(moved) and (export / "saved_model.pb").is_file()
    client = Connection.configured(moved).client
    assert "report.html" in [each.path for each in client.list_artifacts(bars_run["run_id"])]
    assert client.get_run(bars_run["run_id"]).info.artifact_uri.startswith(moved.as_uri())


def test_clean_removes_chosen_runs_and_unused_data(command, bars_store, bars_run, bars_file):
    unused = command("ingest", bars_file, "--seed", 1, store=bars_store)["fingerprint"]
    planned = command("clean", "bars", "--dry-run", store=bars_store)
    assert len(planned["cached"]) == 2 and len(list(bars_store.glob("data/[!.]*"))) == 2

    assert [Path(each).name for each in command("clean", store=bars_store)["cached"]] == [unused]
    assert find_run(bars_store, "bars").dataset.size("train") > 0

    command("clean", "bars", store=bars_store)
    left = [
        path for part in ("runs", "data", "artifacts") for path in (bars_store / part).rglob("*")
    ]
    assert not [path for path in left if path.is_file()]
    assert mlflow_client(bars_store).get_run(bars_run["run_id"]).info.lifecycle_stage == "deleted"
    assert (Path(bars_run["store"]) / "artifacts" / bars_run["run_id"]).is_dir()


def test_clean_spares_registered_and_running_runs(command, bars_store):
    unfinished = Run.create(bars_store, "unfinished", settings={})
    command("promote", "bars", store=bars_store)
    refusal = command("clean", "unfinished", "bars", store=bars_store, status=2)
    assert "models:/vae-tf/1" in refusal["error"] and len(Run.all(bars_store)) == 2
    with unfinished.locked():
        assert command("clean", "--unfinished", store=bars_store)["runs"] == []
    command("clean", "--unfinished", store=bars_store)
    assert [run.name for run in Run.all(bars_store)] == ["bars"]


def test_the_logged_model_needs_neither_this_package_nor_keras_models(bars_run):
    (model,) = Path(bars_run["store"]).glob("artifacts/models/*/artifacts")
    assert "vae" not in (model / "requirements.txt").read_text()
    assert not (model / "uv.lock").exists()
    script = """
import json, os, sys
os.environ.pop("VAE_TF_LAZY_IMPORT", None)
sys.modules["vae_tf_pipeline"] = sys.modules["tensorflow_probability"] = None
import mlflow, numpy
model = mlflow.pyfunc.load_model(sys.argv[1])
scores = model.predict(numpy.array(json.load(sys.stdin)), {"endpoint": "score"})
print(json.dumps([sys.modules["vae_tf"].__file__, scores["score"].tolist()]))
"""
    images = bars(3)
    done = subprocess.run(
        [sys.executable, "-B", "-P", "-c", script, model],
        input=json.dumps(images.tolist()),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    used, scores = json.loads(done.stdout)
    assert Path(used).is_relative_to(model)
    assert scores == pytest.approx(load(bars_run["export"]).score(images)["score"].tolist())

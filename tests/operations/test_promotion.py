import shutil

import pandas as pd
import pytest
from operating import mlflow_client, tiny

from vae_tf_pipeline.models import find_export
from vae_tf_pipeline.run import find_run


def champion(store):
    client = mlflow_client(store)
    return client.get_model_version_by_alias("vae-tf", "champion").run_id


def test_thresholds_gate_the_first_champion(command, bars_store, bars_run):
    nll = bars_run["metrics"]["test_nll"]
    strict = ("--set", f"promote.at_most.test_nll={nll - 1}")
    refusal = command("promote", "bars", *strict, store=bars_store, status=1)
    assert not refusal["promoted"] and "test_nll" in refusal["error"]
    assert not mlflow_client(bars_store).search_registered_models()
    typo = ("--set", "promote.at_most.test_nl=1")
    assert "test_nll" in command("promote", "bars", *typo, store=bars_store, status=2)["error"]

    loose = ("--set", f"promote.at_most.test_nll={nll + 1}", "--set", "promote.at_least.steps=120")
    for _ in range(2):
        assert command("promote", "bars", *loose, store=bars_store)["version"] == 1
    assert champion(bars_store) == bars_run["run_id"]
    assert "no earlier" in command("promote", "--rollback", store=bars_store, status=2)["error"]


def test_a_damaged_export_is_not_promoted(command, bars_store):
    shutil.rmtree(find_run(bars_store, "bars").export / "variables")
    assert "export does not work" in command("promote", "bars", store=bars_store, status=1)["error"]


def test_only_a_run_that_is_no_worse_takes_over(command, bars_store, bars_run, bars_file):
    weak = command("train", bars_file, *tiny(train__steps=2), "--name", "weak", store=bars_store)
    command("promote", "weak", store=bars_store)
    promoted = command("promote", "bars", store=bars_store)
    assert promoted["version"] == 2 and "NLL" in promoted["checks"][-1]["text"]
    assert "NLL" in command("promote", "weak", store=bars_store, status=1)["error"]
    # A champion whose likelihood is in other units is compared by what it imputes.
    mlflow_client(bars_store).set_model_version_tag("vae-tf", "2", "vae-tf.units", "other")
    assert "imputation" in command("promote", "weak", store=bars_store, status=1)["error"]
    assert champion(bars_store) == bars_run["run_id"]

    assert command("promote", "--rollback", store=bars_store)["version"] == 1
    assert champion(bars_store) == weak["run_id"]
    served = find_export(bars_store, "models:/vae-tf@champion")
    assert (served / "result.json").read_text() == (
        find_run(bars_store, "weak").export / "result.json"
    ).read_text()


@pytest.mark.slow
def test_tables_trained_on_new_data_are_compared(
    command, table_run, table_file, bars_file, tmp_path
):
    store = shutil.copytree(table_run["store"], tmp_path / "store")
    pd.read_csv(table_file)[1000:].to_csv(later := tmp_path / "later.csv", index=False)
    command("promote", "machines", store=store)

    tuned = command("train", later, "--from", "machines", "--steps", 1, store=store)
    assert tuned["metrics"]["test_nll"] < table_run["metrics"]["test_nll"] + 1
    lenient = ("--set", "promote.tolerance=0.2")
    assert "NLL" in command("promote", "latest", *lenient, store=store)["checks"][-1]["text"]

    command("train", later, "--label", "grade", "--steps", 1, store=store)
    assert "imputation" in command("promote", "latest", store=store, status=1)["error"]

    command("train", bars_file, *tiny(train__steps=2), store=store)
    assert "--name" in command("promote", "latest", store=store, status=1)["error"]
    assert command("promote", "latest", "--name", "bars", store=store)["version"] == 1
    assert champion(store) == tuned["run_id"]

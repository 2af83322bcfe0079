"""The four jobs on a table, from Python."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from vae_tf import InputError
from vae_tf.serving import calls

pytestmark = pytest.mark.xdist_group("jobs")
TEMPERATURE = "Temperature (°C)"


def test_a_score_does_not_depend_on_batch_or_order(table_model, machines):
    rows = machines[:200]
    whole = table_model.score(rows)
    pd.testing.assert_frame_equal(table_model.score(rows), whole)
    for part in (rows[7:8], rows[::-1], rows[rows.columns[::-1]]):
        np.testing.assert_allclose(
            table_model.score(part)["score"], whole["score"][part.index], atol=1e-3
        )


def test_large_inputs_are_compiled_and_score_the_same(table_model, machines, monkeypatch):
    monkeypatch.setattr(calls, "BATCHES_TO_COMPILE", 10**9)
    plain = table_model.score(machines)
    monkeypatch.setattr(calls, "BATCHES_TO_COMPILE", 1)
    assert len(machines) > table_model.manifest.batch_rows
    np.testing.assert_allclose(table_model.score(machines)["score"], plain["score"], atol=1e-2)


def test_the_false_alarm_rate_holds_on_new_normal_rows(table_model, make_machines):
    new = make_machines(4000, seed=1)
    assert 0 < table_model.score(new)["is_anomaly"].mean() < 0.03
    assert 0.05 < table_model.score(new, false_alarm_rate=0.1)["is_anomaly"].mean() < 0.15
    with pytest.raises(InputError, match="needs 9,999 held-out rows, and this model has 200"):
        table_model.score(new, false_alarm_rate=1e-4)


@pytest.mark.parametrize("column", ["pressure", "refund", "faults", "voltage"])
@pytest.mark.parametrize("direction", [-1, 1])
def test_farther_outside_the_range_is_stranger(table_model, machines, column, direction):
    rows = machines.iloc[[0] * 5].reset_index(drop=True)
    rows[column] = rows[column] + direction * 10.0 ** np.array([3, 4, 6, 9, 12])
    scores = table_model.score(rows, explain=1)
    assert scores["is_anomaly"].all() and (np.diff(scores["score"]) > 0).all()
    assert (scores["reason_1"] == column).all()


def test_a_broken_relation_is_flagged_and_explained(table_model, machines):
    rows = machines[(machines["site"] == "north") & machines[TEMPERATURE].between(38, 42)][:30]
    scores = table_model.score(rows.assign(**{TEMPERATURE: 70.0}), false_alarm_rate=0.05, explain=1)
    assert scores["is_anomaly"].mean() > 0.8
    blamed = scores[scores["reason_1"] == TEMPERATURE]
    assert len(blamed) > 20 and blamed["expected_1"].astype(float).between(34, 46).all()


def test_a_new_category_is_strange_and_a_new_gap_is_not(table_model, machines):
    scores = table_model.score(machines[:50].assign(site="moon"), explain=1)
    assert scores["is_anomaly"].all() and (scores["reason_1"] == "site").all()
    assert table_model.score(machines[:200].assign(pressure=np.nan))["is_anomaly"].mean() < 0.05


def test_a_missing_column_is_named(table_model, machines):
    with pytest.raises(InputError, match="lacks the training data's column 'faults'"):
        table_model.score(machines.drop(columns="faults"))


def test_imputing_fills_the_gaps_alone_and_beats_the_mean(table_model, make_machines):
    truth = make_machines(400, seed=2).replace("", None).dropna()
    gappy = truth.astype({"faults": "Int64"})
    for start, column in enumerate([TEMPERATURE, "site", "faults", "pressure"]):
        gappy.loc[gappy.index[start::4], column] = None
    filled, gaps = table_model.impute(gappy), gappy.isna()
    pd.testing.assert_frame_equal(filled.mask(gaps), gappy)
    assert filled.notna().all(axis=None) and (filled["faults"] >= 0).all()
    assert (filled["site"] == truth["site"])[gaps["site"]].mean() > 0.9
    lower, upper = table_model.impute_interval(gappy, 0.9)
    for column in (TEMPERATURE, "pressure"):
        errors = (filled[column] - truth[column])[gaps[column]]
        assert np.mean(errors**2) < 0.3 * truth[column].var()
        assert 0.8 < truth[column].between(lower[column], upper[column])[gaps[column]].mean() <= 1
    first, second = table_model.impute_draws(gappy, 2)
    assert (first["pressure"] != second["pressure"]).equals(gaps["pressure"])
    drawn, low, high = table_model.draw_with_interval(gappy, 0.9, None, 0)
    pd.testing.assert_frame_equal(drawn, first)
    for end, expected in ((low, lower), (high, upper)):
        shifts = (end["pressure"] - expected["pressure"]).abs()
        assert shifts.mean() < 0.1 * (upper["pressure"] - lower["pressure"]).mean()


def test_samples_are_seeded_and_look_like_the_source(table_model, machines):
    rows = table_model.sample(4000, seed=3)
    pd.testing.assert_frame_equal(rows, table_model.sample(4000, seed=3))
    assert not rows.equals(table_model.sample(4000, seed=4))
    assert list(rows) == [name for name in machines if name not in ("unit", "note", "grade")]
    assert rows["faults"].dtype == "Int64" and rows["checked"].dt.normalize().equals(
        rows["checked"]
    )
    assert set(rows["voltage"]) == {230} and set(rows["site"]) == set(machines["site"])
    assert (rows["refund"] == 0).mean() == pytest.approx((machines["refund"] == 0).mean(), abs=0.04)
    for column, decimals in ((TEMPERATURE, 1), ("pressure", 2), ("refund", 2)):
        values = rows[column].dropna()
        assert all(value == round(value, decimals) for value in values)
        assert values.between(machines[column].min(), machines[column].max()).all()
    np.testing.assert_allclose(rows.isna().mean(), machines[list(rows)].isna().mean(), atol=0.03)
    assert table_model.sample(100, gaps=False).notna().all(axis=None)


def test_sampling_given_a_category_brings_what_goes_with_it(table_model):
    rows = table_model.sample(300, given={"site": "south"})
    assert set(rows["site"]) == {"south"} and rows[TEMPERATURE].median() == pytest.approx(55, abs=3)
    with pytest.raises(InputError, match="none of the model's values"):
        table_model.sample(1, given={"site": "moon"})
    with pytest.raises(InputError, match="no categorical column"):
        table_model.sample(1, given={"pressure": 1})


def test_no_id_text_or_rare_value_is_stored(table_run, machines):
    files = (file for file in Path(table_run["export"]).rglob("*") if file.is_file())
    stored = b"".join(file.read_bytes() for file in files)
    assert b"U-0" not in stored and b"seen by the crew" not in stored
    for value in (machines["refund"].max(), machines["pressure"].max(), machines["pressure"].min()):
        assert np.float64(value).tobytes() not in stored and f"{value},".encode() not in stored


def test_every_signature_works_with_tensorflow_alone(table_run, table_model, machines, tmp_path):
    inputs = table_model.inputs(machines[:3])
    as_text = {name: x.astype(str) if x.dtype == object else x for name, x in inputs.items()}
    np.savez(tmp_path / "inputs.npz", **as_text)
    script = f"""
import sys, numpy as np, tensorflow as tf
run = tf.saved_model.load({table_run["export"]!r}).signatures
rows = {{name: tf.constant(x) for name, x in np.load("inputs.npz").items()}}
z = run["serving_default"](**rows)["z"]
assert set(run["decode"](z=z)) == set(run["reconstruct"](**rows)) == set(rows)
assert set(run["impute"](**rows)) == set(run["sample"](n=2, seed=0)) == set(rows)
np.savez("outputs.npz", z=z, **run["score"](**rows), **run["log_prior"](z=z))
assert "vae_tf" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    outputs = np.load(tmp_path / "outputs.npz")
    np.testing.assert_allclose(outputs["z"], table_model.embed(machines[:3]), atol=1e-5)
    np.testing.assert_allclose(
        outputs["score"], table_model.score(machines[:3])["score"], atol=1e-4
    )
    np.testing.assert_allclose(outputs["log_prob"], table_model.log_prior(outputs["z"]), atol=1e-4)

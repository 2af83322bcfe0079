import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from vae_tf.errors import InputError
from vae_tf_pipeline import ingest as ingest_module
from vae_tf_pipeline.dataset import FORMAT_VERSION, MANIFEST, SPLITS, Dataset
from vae_tf_pipeline.sources import tables


def ids_of(dataset):
    return {s: [i for batch in dataset.batches(s, 1000) for i in batch.ids] for s in SPLITS}


def test_random_splits_are_seeded_and_hold_each_row_once(orders, ingested, saved):
    ids = ids_of(ingested(orders))
    assert [len(part) for part in ids.values()] == [84, 12, 12, 12]
    assert sorted(i for part in ids.values() for i in part) == orders.order.tolist()
    assert ids_of(ingested(saved(orders))) == ids
    assert ids_of(ingested(orders, seed=1))["test"] != ids["test"]


def test_shares_can_be_set(orders, ingested, refusal):
    assert ingested(orders, test_share=0.25).size("test") == 30
    assert "none to train on" in refusal(orders, test_share=0.5, validation_share=0.5)


@pytest.mark.parametrize("column", ["day", "row"])
def test_a_split_by_time_holds_out_the_latest(column, orders, saved, ingested):
    ids = ids_of(ingested(saved(orders, date_format="%d/%m/%Y"), split_by_time=column))
    times = orders.assign(row=orders.index).set_index("order")[column]
    for earlier, later in itertools.pairwise(SPLITS):
        assert times[ids[earlier]].max() < times[ids[later]].min()


def test_a_split_by_group_keeps_each_group_together(orders, ingested, refusal):
    frame = orders.assign(subject=np.arange(120) % 20)
    dataset, subjects = ingested(frame, split_by_group="subject"), frame.set_index("order").subject
    groups = [set(subjects[ids]) for ids in ids_of(dataset).values()]
    assert all(groups)
    assert sum(map(len, groups)) == 20
    assert "subject" not in [column.name for column in dataset.schema.modelled]
    assert "'paid' has 2 different values" in refusal(frame, split_by_group="paid")


def test_the_schema_is_fitted_on_training_rows_alone(orders, ingested):
    first = ingested(orders)
    held_out = ~orders.order.isin(ids_of(first)["train"])
    changed = orders.assign(
        amount=orders.amount.mask(held_out, 1e9), city=orders.city.mask(held_out, "Oslo")
    )
    assert ingested(changed).schema == first.schema


def test_a_given_test_set_is_used_as_it_is(orders, saved, ingested):
    train = saved(orders[:90], "sets/train.csv")
    test = saved(orders[90:].assign(city="Oslo"), "sets/test.csv")
    for dataset in (ingested(train, test=str(test)), ingested(train.parent)):
        assert ids_of(dataset)["test"] == orders.order[90:].tolist()
        assert "30 of 30 test rows" in dataset.description["notes"][0]


def test_many_shards_give_what_one_gives(table_file, ingested, monkeypatch, contents):
    frame = pd.read_csv(table_file)
    whole = ingested(frame)
    expected = whole.schema, ids_of(whole), contents(whole), whole.head("train", 50).examples
    shutil.rmtree(whole.folder)
    monkeypatch.setattr(tables, "_CELLS_PER_BLOCK", 3000)
    sharded = ingested(frame)
    assert len(list((sharded.folder / "train").iterdir())) > 5
    assert (sharded.schema, ids_of(sharded)) == expected[:2]
    assert_frame_equal(contents(sharded), expected[2])
    assert_frame_equal(sharded.head("train", 50).examples, expected[3])


def test_the_cache_goes_by_content(orders, saved, ingested, monkeypatch):
    first = ingested(saved(orders, "first.csv"))
    with monkeypatch.context() as patch:
        patch.setattr(ingest_module, "_write", lambda *_: pytest.fail("the file was read again"))
        copy = ingested(saved(orders, "copy.csv"))
    assert copy.folder == first.folder
    assert copy.description["source"].endswith("copy.csv")
    others = [
        ingested(saved(orders.replace("A0007", "B0007"), "first.csv")),
        ingested(saved(orders), seed=1),
        ingested(saved(orders), label="city"),
        ingested(orders),
        ingested(orders.assign(items=orders["items"] + 1)),
    ]
    assert len({dataset.fingerprint for dataset in [first, *others]}) == 6


def test_a_newer_format_is_refused(orders, ingested):
    manifest = ingested(orders).folder / MANIFEST
    stored = json.loads(manifest.read_text()) | {"format_version": FORMAT_VERSION + 1}
    manifest.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="Upgrade"):
        Dataset(manifest.parent)

"""Inputs to a trained model are read with the training data's schema."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from vae_tf.errors import InputError
from vae_tf.schema import Images, cells
from vae_tf_pipeline.data_config import DataConfig
from vae_tf_pipeline.sources import read


@pytest.fixture
def schema(orders, ingested):
    return ingested(orders).schema


def batches(file, schema, rows=1000):
    return list(read(str(file), schema, DataConfig(), rows))


def test_columns_are_matched_by_name(orders, saved, schema):
    other = orders.iloc[:, ::-1].rename(columns=str.upper).assign(new="ignored")
    [batch] = batches(saved(other, sep=";", decimal=",", date_format="%d.%m.%Y"), schema)
    assert_frame_equal(batch.examples, cells.conform(orders, schema))
    assert batch.ids.tolist() == orders.order.tolist()


def test_a_missing_column_is_named(orders, saved, schema):
    with pytest.raises(InputError, match="lacks the training data's column 'items'"):
        batches(saved(orders.drop(columns="items")), schema)
    with pytest.raises(InputError, match="lacks the training data's column 'items'"):
        cells.conform(orders.drop(columns="items"), schema)


def test_a_new_category_is_kept_and_another_spelling_is_matched(orders, saved, schema):
    [batch] = batches(saved(orders[:3].assign(city=["Oslo", " new york", "N/A"])), schema)
    assert batch.examples.city.tolist() == ["Oslo", "New York", ""]


def test_one_row_alone_reads_as_it_does_among_others(orders, saved, schema):
    *_, last = batches(saved(orders), schema, rows=17)
    [alone] = batches(saved(orders[-1:]), schema)
    assert_frame_equal(alone.examples, last.examples)


def test_the_training_format_settles_an_ambiguous_date(orders, saved, ingested):
    schema = ingested(saved(orders, date_format="%d/%m/%Y")).schema
    [batch] = batches(saved(orders[:1].assign(day="01/02/2024")), schema)
    assert batch.examples.day[0] == pd.Timestamp("2024-02-01").timestamp()


def test_an_empty_row_keeps_its_place(orders, saved, schema):
    [batch] = batches(
        saved(orders[:5].to_csv(index=False).replace("A0002", ",,,,,,\nA0002")), schema
    )
    assert batch.examples.amount.isna().tolist() == [False, False, True, False, False, False]


def test_ids_and_free_text_are_carried(table_file, ingested):
    [batch] = batches(table_file, ingested(table_file).schema, rows=2000)
    source = pd.read_csv(table_file)
    assert batch.ids.equals(source.unit)
    assert batch.carried.note.tolist() == source.note.tolist()
    assert not {"unit", "note"} & set(batch.examples)


def test_an_input_of_the_wrong_kind_or_shape(orders, saved, tmp_path, ingested):
    with pytest.raises(InputError, match="holds a table, but the training data was images"):
        batches(saved(orders), Images(shape=(8, 8, 1)))
    array = np.random.default_rng(0).normal(size=(30, 4))
    np.save(tmp_path / "narrow.npy", array[:, :3])
    with pytest.raises(InputError, match=r"shape \(3,\).*shape \(4,\)"):
        batches(tmp_path / "narrow.npy", ingested(array).schema)

"""Properties of seeded, generated tables."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from vae_tf.schema import cells, codec
from vae_tf_pipeline.data_config import DataConfig
from vae_tf_pipeline.dataset import SPLITS
from vae_tf_pipeline.ingest import ingest

START = pd.Timestamp("2020-01-01")
WORDS = ["red", "light blue", "a,b", "x;y", 'say "hi"', "двa", "日本", "=1+1", "two\nlines"]
COLUMNS = {
    "skewed": lambda random, rows: random.lognormal(0, 3, rows).round(4),
    "negative": lambda random, rows: random.normal(-50, 20, rows).round(1),
    "near 1e8": lambda random, rows: (1e8 + random.normal(0, 3, rows)).round(2),
    "tiny": lambda random, rows: random.normal(0, 1e-9, rows),
    "bounded": lambda random, rows: random.beta(0.3, 0.3, rows).round(2),
    "spike": lambda random, rows: random.exponential(90, rows) * random.integers(2, size=rows),
    "count": lambda random, rows: random.poisson(2, rows),
    "flag": lambda random, rows: random.integers(2, size=rows),
    "constant": lambda random, rows: np.full(rows, 7.5),
    "word": lambda random, rows: random.choice(random.choice(WORDS, 3, replace=False), rows),
    "day": lambda random, rows: START + pd.to_timedelta(random.integers(2000, size=rows), "D"),
    "moment": lambda random, rows: START + pd.to_timedelta(random.integers(1e6, size=rows), "s"),
}


@st.composite
def tables(draw):
    random, rows = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(20, 200))
    frame = pd.DataFrame({"level": random.normal(size=rows).round(2)})
    names = st.text("abXY äß年-()/%", min_size=1, max_size=6)
    for number, kind in enumerate(draw(st.lists(st.sampled_from(list(COLUMNS)), max_size=8))):
        gaps = random.random(rows) < draw(st.sampled_from([0, 0, 0.1, 0.5]))
        frame[f"c{number}{draw(names)}".strip()] = pd.Series(COLUMNS[kind](random, rows)).mask(gaps)
    return frame


def through_a_file(frame, encoding="utf-8", **spelling):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "table.csv")
        frame.assign(key=frame.index).to_csv(file, index=False, encoding=encoding, **spelling)
        dataset = ingest(DataConfig(source=str(file), id="key"), Path(folder, "cache"), seed=0)
        batches = [batch for split in SPLITS for batch in dataset.batches(split, 1000)]
    raw = pd.concat([batch.examples.set_axis(batch.ids.astype(int)) for batch in batches])
    return dataset.schema, raw.sort_index().reset_index(drop=True)


@settings(max_examples=25)
@given(tables())
def test_a_table_survives_the_way_to_model_values_and_back(frame):
    table, raw = through_a_file(frame)
    assert_frame_equal(raw, cells.conform(frame, table))
    values = codec.frame_to_model(raw, table)
    assert_array_equal(np.isfinite(values), frame[list(raw)].notna())
    back = codec.model_to_frame(values, table)
    for column in table.modelled:
        before, after = raw[column.name], back[column.name]
        if column.marginal:
            # Model values are float32.
            assert_allclose(after, before, rtol=0, atol=1e-6 * (before.max() - before.min()))
        else:
            # Rare values are pooled, and so never come back.
            kept = before.isin(column.categories)
            assert after[kept].tolist() == before[kept].tolist()


@settings(max_examples=30)
@given(
    tables(),
    st.fixed_dictionaries(
        {
            "sep": st.sampled_from(",;\t|"),
            "decimal": st.sampled_from(".,"),
            "na_rep": st.sampled_from(["", "NA", "?", "null", "#N/A"]),
            "lineterminator": st.sampled_from(["\n", "\r\n"]),
            "quoting": st.sampled_from([0, 1, 2]),
            "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
            "date_format": st.sampled_from([None, "%d.%m.%Y %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ"]),
        }
    ),
)
def test_any_spelling_gives_the_clean_values(frame, spelling):
    assert_frame_equal(through_a_file(frame, **spelling)[1], through_a_file(frame)[1])


def test_a_column_near_1e8_beside_a_constant_one_keeps_its_detail(ingested, contents):
    steps = np.arange(50) % 9 - 4.25
    dataset = ingested(pd.DataFrame({"large": 1e8 + steps, "same": 3, "negative": steps}))
    values = codec.frame_to_model(contents(dataset), dataset.schema)
    assert_allclose(values[:, 0], values[:, 2], atol=1e-6)
    assert 0.8 < values[:, 0].std() < 1.2
    assert (values[:, 1] == 0).all()

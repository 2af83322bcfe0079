import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vae_tf import InputError
from vae_tf_pipeline.jobs.table_files import write_table

CELLS = st.text(st.sampled_from("=+-@,\"'\n ;1aé年"), min_size=1, max_size=6)


@settings(max_examples=40)
@given(st.lists(st.lists(CELLS, min_size=1, max_size=3), min_size=1, max_size=3))
def test_any_text_survives_csv_and_starts_no_formula(tmp_path_factory, batches):
    file = tmp_path_factory.getbasetemp() / "cells.csv"
    write_table((pd.DataFrame({"=name": cells, "n": 1}) for cells in batches), file)
    written = pd.read_csv(file, dtype=str, keep_default_na=False)["'=name"]
    for cell, found in zip((cell for cells in batches for cell in cells), written, strict=True):
        assert found in (cell, f"'{cell}")
        assert found[0] not in "=+-@" or not set(found[1:]) & set("=+-@aé年")
        assert found[0] not in "=@"


def test_an_array_gets_the_shape_of_the_training_examples(tmp_path):
    x = np.arange(60.0).reshape(5, 4, 3)
    frames = (pd.DataFrame(part.reshape(len(part), -1)) for part in (x[:2], x[2:]))
    assert write_table(frames, tmp_path / "x.npy", (4, 3)) == 5
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), x)


def test_an_unknown_extension_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.csv"):
        write_table(map(pytest.fail, ["read"]), tmp_path / "out.doc")

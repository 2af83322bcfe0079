import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from vae_tf_pipeline.dataset import describe


def test_each_column_gets_its_kind(table_file, ingested, kinds):
    dataset = ingested(table_file, label="grade")
    assert kinds(dataset) == {
        "unit": "id",
        "site": "categorical",
        "Temperature (°C)": "continuous",
        "pressure": "continuous",
        "faults": "count",
        "refund": "continuous",
        "shift": "binary",
        "checked": "date",
        "voltage": "constant",
        "note": "text",
    }
    assert (dataset.label_name, dataset.label_values) == ("grade", ("high", "low"))
    text = describe(dataset)
    assert "2,000 rows, 8 modelled columns" in text
    assert "unit: id" in text
    assert "note: text" in text


def test_empty_cells_stay_missing(table_file, ingested, contents):
    dataset, source = ingested(table_file), pd.read_csv(table_file, index_col="unit")
    found, columns = contents(dataset), {c.name: c for c in dataset.schema.columns}
    assert found["Temperature (°C)"].isna().equals(source["Temperature (°C)"].isna())
    assert found["shift"].eq("").equals(source["shift"].isna())
    assert columns["Temperature (°C)"].missing_rate == pytest.approx(0.1, abs=0.02)


def test_private_values_never_reach_the_schema(orders, ingested, kinds):
    frame = orders.assign(
        email=[f"secret{number}@example.org" for number in range(120)],
        customer_id=np.arange(120) * 7 + 555_000_000,
        remark=[f"secret words about parcel {number % 50} here" for number in range(120)],
        city=["secret village", *orders.city[1:]],
        hidden="secret",
    )
    dataset = ingested(frame, ignore=["hidden"])
    assert [kinds(dataset)[name] for name in ("email", "customer_id", "remark")] == [
        *("id", "id", "text")
    ]
    stored = dataset.schema.model_dump_json() + describe(dataset)
    assert not [value for value in ("secret", "A00", "555000") if value in stored]


def test_an_id_may_repeat(orders, ingested, kinds):
    numbers = np.arange(120)
    frame = orders.assign(patient_id=numbers // 8, userId=[f"U{n // 8}" for n in numbers])
    dataset = ingested(frame.assign(region_id=numbers % 4))
    assert list(kinds(dataset).values())[-3:] == ["id", "id", "categorical"]
    assert "region_id: few values" in describe(dataset)


def test_rare_values_are_pooled_and_categories_are_capped(ingested):
    values = np.repeat([f"v{number}" for number in range(6)], [300, 200, 100, 50, 2, 1])
    frame = pd.DataFrame({"value": values})
    assert ingested(frame).schema.columns[0].categories == ("v0", "v1", "v2", "v3")
    capped = ingested(frame, max_categories=2)
    assert capped.schema.columns[0].categories == ("v0", "v1")
    assert "data.max_categories" in describe(capped)


def test_stray_words_never_turn_numbers_into_categories(orders, saved, ingested, refusal, contents):
    frame = orders.astype({"items": object})
    frame.loc[[17, 80], "items"] = "unknown"
    file = saved(frame)
    assert "data row 18, column 'items': 'unknown'" in refusal(file)
    assert contents(ingested(file, missing="unknown"))["items"].isna().sum() == 2


def test_a_number_can_stand_for_missing(orders, saved, ingested, contents):
    file = saved(orders.fillna({"change": -999}))
    assert contents(ingested(file, missing=-999)).change.isna().sum() == orders.change.isna().sum()


def test_na_can_be_a_category(orders, saved, ingested):
    file = saved(orders.assign(city=np.resize(["NA", "EU", "AS"], 120)))
    assert ingested(file).schema.modelled[0].categories == ("AS", "EU")
    assert ingested(file, not_missing="NA").schema.modelled[0].categories == ("AS", "EU", "NA")


def test_leading_zeros_mark_codes_but_not_measurements(orders, saved, ingested, kinds):
    frame = orders.assign(
        postcode=np.resize(["01067", "80331", "20095"], 120), amount=["012", *orders.amount[1:]]
    )
    dataset = ingested(saved(frame))
    assert dataset.schema.columns[-1].categories == ("01067", "20095", "80331")
    assert kinds(dataset)["amount"] == "continuous"


def test_every_kind_can_be_overridden(orders, ingested, kinds, refusal):
    frame = orders.assign(stamp=20240101 + np.arange(120) % 28)
    wanted = {"items": "categorical", "city": "text", "amount": "id", "stamp": "date"}
    assert wanted.items() <= kinds(ingested(frame, kinds=wanted)).items()
    assert "no count" in refusal(frame, kinds={"change": "count"})
    assert "Did you mean 'city'" in refusal(frame, label="cty")


def test_twenty_rows_are_enough(orders, ingested, kinds, refusal):
    dataset = ingested(orders[:20])
    assert dataset.description["rows"] == {
        "train": 14,
        "validation": 2,
        "calibration": 2,
        "test": 2,
    }
    assert kinds(dataset)["amount"] == "continuous"
    assert "10 or more" in refusal(orders[:9])


def test_the_types_of_a_dataframe(orders, ingested, kinds):
    frame = pd.DataFrame(
        {
            "category": orders.city.astype("category"),
            "nullable": orders["items"].astype("Int64").mask(orders.paid),
            "zoned": orders.day.dt.tz_localize("Asia/Tokyo"),
            "duration": pd.to_timedelta(orders.amount, "s"),
            "decimal": orders.amount.astype(str).map(Decimal),
            "time": [datetime.time(number % 24, number % 7) for number in range(120)],
            "half": orders.change.astype(np.float16),
            7: orders.paid,
        }
    ).set_axis(orders.order)
    assert kinds(ingested(frame)) == {
        "order": "id",
        "category": "categorical",
        "nullable": "count",
        "zoned": "date",
        "duration": "continuous",
        "decimal": "continuous",
        "time": "date",
        "half": "continuous",
        "7": "binary",
    }

"""However a table is saved, it gives the clean file's values or a message naming the cause."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def with_amounts(frame, spell, **options):
    return as_csv(frame.assign(amount=frame.amount.map(spell)), **options)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "semicolons and decimal commas": lambda f: as_csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: as_csv(f, decimal=","),
    "tabs": lambda f: as_csv(f, sep="\t"),
    "bars": lambda f: as_csv(f, sep="|"),
    "spaces": lambda f: as_csv(f, sep=" ", na_rep="NA"),
    "all quoted": lambda f: as_csv(f, quoting=csv.QUOTE_ALL),
    "stray spaces": lambda f: as_csv(f).replace(",", " , "),
    "crlf": lambda f: as_csv(f, lineterminator="\r\n"),
    "cr": lambda f: as_csv(f, lineterminator="\r"),
    "byte-order mark": lambda f: as_csv(f).encode("utf-8-sig"),
    "utf-16": lambda f: as_csv(f, sep="\t").encode("utf-16"),
    "cp1252": lambda f: as_csv(f).encode("cp1252"),
    "title rows": lambda f: "Orders 2024\nMade on,2024-12-31\n\n" + as_csv(f),
    "comments": lambda f: "# a, b, c, d, e, f\n# site: A\n" + as_csv(f),
    "padded title": lambda f: "Orders,,,,,,\n,,,,,,\n" + as_csv(f),
    "sep line": lambda f: "sep=;\n" + as_csv(f, sep=";"),
    "empty rows": lambda f: as_csv(f).replace("\nA0007", "\n\n,,,,,,\n  \nA0007") + "\n\n",
    "total row": lambda f: as_csv(f) + "Total,,99,9,,,\n",
    "trailing separator": lambda f: as_csv(f).replace("\n", ",\n"),
    "question marks": lambda f: as_csv(f, na_rep="?"),
    "spreadsheet errors": lambda f: as_csv(f, na_rep="#DIV/0!"),
    "currency": lambda f: with_amounts(f, "${:,.2f}".format),
    "thousands points": lambda f: with_amounts(f, german, sep=";", decimal=","),
    "day first": lambda f: as_csv(f, date_format="%d/%m/%Y"),
    "month first": lambda f: as_csv(f, date_format="%m/%d/%y"),
    "month names": lambda f: as_csv(f, date_format="%d %b %Y"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_the_clean_result(spelling, orders, saved, ingested, contents, kinds):
    clean, spelled = ingested(orders), ingested(saved(SPELLINGS[spelling](orders)))
    assert kinds(spelled) == kinds(clean)
    assert_frame_equal(contents(spelled), contents(clean))


FORMATS = {
    "orders.CSV": lambda frame, file: frame.to_csv(file, index=False),
    "orders.data": lambda frame, file: frame.to_csv(file, index=False),
    "orders.tsv.gz": lambda frame, file: frame.to_csv(file, index=False, sep="\t"),
    "orders.parquet": lambda frame, file: frame.to_parquet(file),
    "orders.xlsx": lambda frame, file: frame.to_excel(file, index=False, startrow=2, startcol=1),
    "orders.json": lambda frame, file: frame.to_json(file, orient="records", date_format="iso"),
    "orders.jsonl": lambda frame, file: frame.to_json(
        file, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_keeps_every_value(name, orders, tmp_path, ingested, contents):
    FORMATS[name](orders, tmp_path / name)
    found = contents(ingested(tmp_path / name))
    seconds = (orders.day - pd.Timestamp(0)).dt.total_seconds()
    expected = orders.assign(day=seconds, paid=orders.paid.astype(str)).set_index("order")
    assert_frame_equal(found, expected, check_dtype=False, check_names=False)


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("utf-8", ["Kyiv 👨‍💻 ✅", "慌亨壕鲍慌亨壕鲍"]),
        ("cp1252", ["España", "Tromsø", "20 °C"]),
        ("cp1251", ["Москва", "Казань"]),
        ("gbk", ["北京", "上海", "广州"]),
    ],
)
def test_encodings(encoding, cities, orders, saved, ingested):
    frame = orders.assign(city=np.resize(cities, len(orders)))
    city = ingested(saved(frame, encoding=encoding)).schema.modelled[0]
    assert set(city.categories) == set(cities)


def test_an_encoding_can_be_set(orders, saved, ingested, refusal):
    file = saved(orders.assign(city=np.resize(["Łódź", "Plzeň"], 120)), encoding="cp1250")
    assert set(ingested(file, encoding="cp1250").schema.modelled[0].categories) == {"Łódź", "Plzeň"}
    assert "data.encoding" in refusal(file, encoding="utf-8")


@pytest.mark.parametrize("title", ["", "Orders,,,,,,\n"])
def test_no_header(title, orders, saved, ingested, contents):
    file = saved(title + as_csv(orders, header=False))
    assert [c.name for c in ingested(file).schema.columns] == [f"column{n}" for n in range(7)]
    named = ingested(file, column_names=list(orders))
    assert_frame_equal(contents(named), contents(ingested(orders)))


def test_a_stray_word_does_not_make_a_header_of_the_first_row(orders, saved, refusal):
    frame = orders.astype({"items": object})
    frame.loc[0, "items"] = "about 3"
    assert "data row 1, column 'column3': 'about 3'" in refusal(saved(frame, header=False))


def test_duplicate_and_non_latin_names(orders, saved, ingested, kinds):
    file = saved(orders, header=["order", "城市", "x", "x", "Δ (°C)", "", "X"])
    assert list(kinds(ingested(file))) == ["order", "城市", "x", "x_2", "Δ (°C)", "column5", "X"]


def test_many_files_are_matched_by_column_name(orders, saved, ingested, contents, refusal):
    saved(orders[:50], "parts/a.csv")
    saved(gzip.compress(as_csv(orders[50:].iloc[:, ::-1]).encode()), "parts/b.csv.gz")
    folder = saved("Exported on Monday.", "parts/README.txt").parent
    assert_frame_equal(contents(ingested(folder)), contents(ingested(orders)))
    assert len(contents(ingested(folder / "*.csv"))) == 50
    saved(orders.drop(columns="items"), "parts/c.csv")
    assert "only one of them has 'items'" in refusal(folder)


def test_a_workbook_gives_its_largest_sheet_unless_told(orders, tmp_path, ingested, contents):
    with pd.ExcelWriter(file := tmp_path / "book.xlsx") as book:
        orders[:30].to_excel(book, sheet_name="sample", index=False)
        orders.to_excel(book, sheet_name="all", index=False)
    assert len(contents(ingested(file))) == 120
    assert len(contents(ingested(file, sheet="sample"))) == 30


def test_ambiguous_dates_need_a_setting(orders, saved, ingested, refusal, contents):
    file = saved(orders.assign(day=np.resize(["01/02/2024", "03/04/2024", "05/06/2024"], 120)))
    assert "data.date_format" in refusal(file)
    first = contents(ingested(file, date_format="%d/%m/%Y")).day.iloc[0]
    assert first == pd.Timestamp("2024-02-01").timestamp()


def test_ambiguous_thousands_need_a_setting(saved, ingested, refusal, contents):
    file = saved("size;kind\n" + "".join(f"1,{n * 7 + 100};{'ab'[n % 2]}\n" for n in range(60)))
    assert "data.decimal" in refusal(file)
    assert contents(ingested(file, decimal="."))["size"][0] == 1100
    assert contents(ingested(file, decimal=","))["size"][0] == 1.1


def test_an_unclosed_quote_never_swallows_rows(orders, saved, refusal):
    file = saved(as_csv(orders.iloc[:, ::-1]).replace("A0100", '"A0100'))
    assert "'A0100' is never closed, so the 19 line(s)" in refusal(file)


def test_a_cell_may_hold_a_whole_document(orders, saved, ingested, kinds):
    texts = ["word " * 40_000, *(f"a short one, number {number}" for number in range(119))]
    assert kinds(ingested(saved(orders.assign(text=texts))))["text"] == "text"


def test_a_line_with_too_many_cells_is_named(orders, saved, refusal):
    assert "line 9: 8 cells" in refusal(saved(as_csv(orders).replace("A0007,", "A0007,x,")))


@pytest.mark.parametrize(
    ("name", "rows", "columns", "left_out"),
    [
        ("adult.data", 32_561, 15, []),
        ("adult.test", 16_281, 15, []),
        ("penguins.csv", 344, 8, []),
        ("penguins_raw.csv", 344, 15, ["Individual ID", "Comments"]),
        ("winequality-red.csv", 1_599, 12, []),
        ("winequality-white.csv", 4_898, 12, []),
    ],
)
def test_public_tables(name, rows, columns, left_out, shared_data, ingested, contents):
    dataset = ingested(shared_data / "tables" / name)
    assert contents(dataset).shape == (rows, columns)
    assert list(dataset.description["left_out"]) == left_out


def test_census_test_labels_match_despite_their_full_stop(shared_data, ingested):
    tables = shared_data / "tables"
    dataset = ingested(tables / "adult.data", test=str(tables / "adult.test"), label="column14")
    assert dataset.size("test") == 16_281
    assert set(dataset.head("test", 500).labels) == {"<=50K", ">50K"}

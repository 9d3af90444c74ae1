import numpy as np
import pandas as pd
import pytest

from pyg_augprop import fit
from pyg_augprop.data.cells import as_numbers, kind_of
from pyg_augprop.data.labels_file import TableSettings
from pyg_augprop.data.read import read_new, read_pool

TEXTS = ['She said "no"; twice, too', "Grüße\naus Köln", "=1+1", "word " * 40_000 + "end", "NA"]
TABLE = pd.DataFrame(
    {"id": ["007", "b", "c", "d", "e"], "text": TEXTS, "label": ["x", "y", None, None, "x"]}
)
PROSE = [f"my parcel {n} is late" for n in range(8)]
SOME, ALL, NUMBERS = ["a", "b", *[None] * 6], list("abababab"), np.arange(8) / 3

WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "a.CSV": lambda table, path: table.to_csv(path, sep=";", encoding="utf-8-sig"),
    "a.tsv": lambda table, path: table.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


def read(data, **settings):
    return read_pool(data, False, TableSettings(**settings))


@pytest.fixture
def read_text(tmp_path):
    def run(content, **settings):
        (tmp_path / "a.csv").write_text(content, "utf-8")
        return read(tmp_path / "a.csv", **settings)

    return run


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_examples(tmp_path, name):
    table = TABLE.drop([2, 3]) if name == "a.xlsx" else TABLE  # A formula, and too long a cell.
    WRITERS[name](table, tmp_path / name)
    found = read(tmp_path / name)
    assert (found.ids, found.texts) == (list(table.id), list(table.text))
    assert found.labels == ["x", "y", *[None] * (len(table) - 3), "x"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_column_of_embeddings(tmp_path, name):
    x = np.arange(15).reshape(5, 3) / -8
    WRITERS[name](TABLE.assign(text=list("vwxyz"), vector=x.tolist()), tmp_path / name)
    found = read(tmp_path / name)
    assert (found.x.tolist(), found.texts, found.columns) == (x.tolist(), list("vwxyz"), ["vector"])


@pytest.mark.parametrize(
    "content",
    [
        "Export;\nof 2024;May\n\nText ;LABEL\n\nlate, again;x\n;\nText ;LABEL\nlost|gone;y\n",
        'text\n"late, again"\nlost|gone\n',
        'Tickets,\n\nAnliegen,Label\n"late, again",x\nlost|gone,\n',
    ],
)
def test_files_as_people_save_them(read_text, content):
    found = read_text(content)
    assert (found.texts, found.keys.tolist()) == (["late, again", "lost|gone"], [0, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nlate, again,x\nlost,y\n", "Row 2 .* more cells than the header"),
        ("text\nlate, again\nlost, again\n", "Row 2 .* more cells than the header"),
        ('text,label\n"late,x\nlost,y\nthe "box",x\n', "from line 2"),
        ("my parcel is late,x\nit is lost,x\n", "an example and no header"),
        ("id,text\n1,late\n1,lost\n", "'id' has '1' 2 times"),
        ("id,text\n1,late\n,lost\n", "'id' is empty in 1 rows"),
        ("ticket_id,text\n" + "".join(f"{n % 20},a\n" for n in range(21)), "has '0' 2 times"),
        ("text,label,label\nlate,x,y\n", "two columns named 'label'"),
        ("text,label\n", "has no examples"),
    ],
)
def test_bad_files(read_text, content, message):
    with pytest.raises(ValueError, match=message):
        read_text(content)


@pytest.mark.parametrize(
    ("last", "is_example"),
    [
        ("Total,,12.5,", False),
        (',GRAND TOTAL:,"$1,200",2', False),
        ("Summe", False),
        ("c,total,3,", True),
        ("Total,my bill is wrong,3,", True),
        (",sum,3,x", True),
    ],
)
def test_a_last_row_of_totals_is_no_example(read_text, caplog, last, is_example):
    found = read_text(f"nr,text,amount,label\na,late,1,x\nb,lost,2,\n{last}\n\n", id_column="")
    assert len(found.ids) == 2 + is_example
    assert ("is a total" in caplog.text) != is_example


def test_total_may_be_a_category_or_a_lone_text(read_text):
    assert len(read_text("damage,n\ntotal,1\nslight,2\nTotal,3\n").ids) == 3
    assert read_text("text\nlate\nTotal\n").texts == ["late", "Total"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "reads 'text', and not 'n'; 'c'. Choose with"),
        ({"text_column": "text", "feature_columns": ["n"]}, "reads 'n', and not 'text'."),
        ({"text_column": "text"}, None),
        ({"feature_columns": ["n"]}, None),
    ],
)
def test_input_of_another_kind_is_named_unless_the_user_chose(caplog, settings, said):
    read(pd.DataFrame({"text": PROSE, "n": NUMBERS, "c": ALL, "label": SOME}), **settings)
    assert said in caplog.text if said else "one kind" not in caplog.text


def test_ids_join_with_what_pandas_reads(read_text):
    assert read_text("id,text\n12,late\n5,lost\n").keys.tolist() == [12, 5]
    assert read_text("id,text\n1,late\n1,lost\n", id_column="").keys.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("columns", "settings", "expected"),
    [
        (
            {"TicketID": range(8), "Anliegen": PROSE, "n": NUMBERS, "Intent": SOME},
            {},
            ("TicketID", ["Anliegen"], SOME),
        ),
        (
            {"subject": PROSE, "body": PROSE, "category": ALL, "topic": SOME},
            {},
            (None, ["body"], SOME),
        ),
        (
            {"a": PROSE, "b": PROSE, "c": SOME},
            {"text_column": ["B", "a"], "label_column": "c"},
            (None, ["b", "a"], SOME),
        ),
        (
            {
                "shop_id": [1, 2] * 4,
                "n": NUMBERS,
                "who": list("stuvwxyz"),
                "day": pd.date_range("2024", periods=8),
            },
            {},
            (None, ["shop_id", "n"], [None] * 8),
        ),
        (
            {"n": NUMBERS, "team": SOME, "team_id": ALL, "true_label": ALL, "target": ALL},
            {"label_column": "team"},
            (None, ["n"], SOME),
        ),
        (
            {"n": NUMBERS, "c": ALL, "a": PROSE, "label": SOME},
            {"text_column": ""},
            (None, ["n", "c"], SOME),
        ),
    ],
)
def test_columns_are_found(columns, settings, expected):
    found = read(pd.DataFrame(columns), **settings)
    assert (found.id_column, found.columns, found.labels) == expected


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"a": PROSE, "b": PROSE}, {}, "several columns of texts"),
        ({"name": PROSE} | dict.fromkeys("wxyz", NUMBERS), {}, "beside many columns of numbers"),
        ({"text": PROSE, "team": SOME, "n": NUMBERS}, {}, "are: 'team'. .*data.label_column"),
        ({"text": PROSE, "category": ALL, "target": ALL}, {}, "several columns that may hold"),
        ({"text": PROSE}, {"text_column": "txt"}, "no column named 'txt'"),
        (
            {"n": NUMBERS, "c": ALL},
            {"label_column": "c", "feature_columns": ["n", "c"]},
            "cannot be input",
        ),
        ({"v": [[1, 2], [3]]}, {}, "as many numbers as the others"),
    ],
)
def test_what_is_unclear_is_refused(columns, settings, message):
    with pytest.raises(ValueError, match=message):
        read(pd.DataFrame(columns), **settings)


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", ""],
        ["1.234,5", "-2", "NA"],
        ["1,234.5", "-2e0", "#N/A"],
        ["1 234,5", -2, None],
        ["$1,234.50", "($2.00)", "?"],
        ["1.234,5 €", "\N{MINUS SIGN}2 €", "-"],
    ],
)
def test_numbers_as_people_write_them(cells):
    np.testing.assert_equal(as_numbers(pd.Series(cells, dtype=object)), [1234.5, -2, np.nan])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"{day} Jan 2026" for day in range(1, 9)], "dates"),
        (["Mon, March 3, 2025 10:15 AM", "2026-01-13T08:00:00Z", "13.01.2026"], "dates"),
        (["0", "1", "2"] * 9 + ["3+"], "categories"),
        (["TRUE", "false", None], "numbers"),
        (["我的包裹还没有到", "我忘记了我的密码"], "texts"),
    ],
)
def test_kinds_of_columns(cells, kind):
    assert kind_of(pd.Series(cells)) == kind


def test_a_comma_with_two_readings_is_refused():
    with pytest.raises(ValueError, match="decimals or thousands"):
        as_numbers(pd.Series(["1,234", "999"]))


@pytest.mark.parametrize("way", ["series", "array", "mapping", "column"])
def test_labels_never_reach_the_features(way):
    truth = pd.Series(["ant", "bee"] * 20, name="species")
    table = pd.DataFrame({"n": np.arange(40.0), "species": truth})
    some = truth.where(truth.index < 6)
    if way == "column":
        result = fit(table.assign(label=some, label_code=truth.factorize()[0]))
    else:
        labels = {"series": some, "array": some.to_numpy(), "mapping": some.dropna().to_dict()}
        result = fit(
            table.assign(species_id=[0, 1] * 20) if way == "series" else table, labels[way]
        )
    assert result.model.columns == ["n"]
    assert (result.predictions.status == "given").sum() == 6


def test_series_follow_the_frame_and_results_its_ids():
    table = pd.DataFrame({"id": [3, 2, 1, 0], "n": [0, 1, 8, 9]}, index=[1, 0, 3, 2])
    by_index = pd.Series({2: "high", 1: "low"})
    by_id = pd.Series({0: "high", 3: "low"}).rename_axis("id")
    for labels in (by_index, by_id, by_id.to_dict()):
        found = fit(table, labels).predictions
        assert found.id.tolist() == [3, 2, 1, 0]
        assert found.label.tolist() == ["low", "low", "high", "high"]
    with pytest.raises(ValueError, match="needs the data frame's index"):
        fit(table, pd.Series(["low", None, None, "high"]))


def test_a_new_table_is_read_as_the_model_needs():
    trained, none = TableSettings("Nr", text_column=["body"]), TableSettings()
    table = pd.DataFrame({"nr": range(10, 18), "text": ALL, "BODY": PROSE, "label": "?"})
    found = read_new(table, none, trained)
    assert (found.ids[0], found.texts, found.labels) == ("10", PROSE, [None] * 8)
    assert read_new(table.drop(columns="BODY"), none, trained).texts == ALL
    assert read_new(table, TableSettings(text_column="text"), trained).texts == ALL
    with pytest.raises(ValueError, match="no column of texts"):
        read_new(pd.DataFrame({"n": NUMBERS}), none, trained)
    with pytest.raises(ValueError, match=r"lacks columns .*: subject"):
        read_new(table, none, TableSettings(text_column=["subject", "body"]))

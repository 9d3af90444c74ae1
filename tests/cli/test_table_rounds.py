import pandas as pd
import pytest

from pyg_augprop import fit


@pytest.fixture
def table_run(train, tiny_model, tmp_path):
    def run(table, *overrides):
        table.to_csv(tmp_path / "tickets.csv", sep=";", index=False)
        data = ["data=table", f"data.root={tmp_path}/tickets.csv", f"backbone.name={tiny_model}"]
        return train(*data, *overrides)

    return run


def test_tickets_in_a_review_round_and_a_workbook_out(table_run, train, command, tickets, tmp_path):
    table = tickets.table.rename(columns={"ticket_id": "Vorgang", "label": "Team"})
    table.loc[20, "body"], table.loc[21, "body"] = '=late; "lost"\n<b>parcel</b>', None
    truth = dict(zip(table.Vorgang, tickets.truth, strict=True))
    first = table_run(table, "data.id_column=Vorgang", "data.label_column=Team", "report=true")
    assert [row["id"] for row in first.rows("predictions.csv")] == list(table.Vorgang)
    assert first.rows("unreadable.csv") == [{"id": "T-879", "cause": "The text is empty"}]
    shown = {row["id"]: row["text"] for row in first.rows("review.csv")}
    assert (shown["T-880"], shown["T-850"]) == ("'" + table.body[20], table.body[50])
    assert "<b>parcel" not in (first.folder / "report.html").read_text("utf-8")

    answers = first.answer(truth, 40)
    second = train(f"previous={first.folder}")
    assert second.given == first.given | answers

    new = pd.DataFrame({"Message": ["refund invoice price", "late parcel lost"], "vorgang": [7, 3]})
    new.to_excel(tmp_path / "new.xlsx", index=False)
    output = f"output={second.folder}/new"
    command("predict", f"model={second.folder}", f"input={tmp_path}/new.xlsx", output)
    found = [(row["id"], row["label"]) for row in second.rows("new")]
    assert found == [("7", "billing"), ("3", "delivery")]


def test_labels_typed_into_the_table_later_are_read(table_run, tickets):
    table = tickets.table.drop(columns="label").assign(intent=None)
    first = table_run(table)
    answers = first.answer(dict(zip(table.ticket_id, tickets.truth, strict=True)), 9)
    second = table_run(table, f"previous={first.folder}")
    rows = table.index[~table.ticket_id.isin(answers)][:2]
    table.loc[rows, "intent"] = ["login", "other"]
    third = table_run(table[::-1], f"previous={second.folder}")
    assert third.given == answers | dict(
        zip(table.ticket_id[rows], ["login", "other"], strict=True)
    )


def test_rows_without_ids_may_be_added_and_mended_but_not_moved(table_run, tickets):
    table = tickets.table.drop(columns="ticket_id")
    first = table_run(table[:50])
    table.loc[0, "body"] += " price"
    assert table_run(table, f"previous={first.folder}").given == first.given
    with pytest.raises(SystemExit, match="have moved: row 6 is now row 5"):
        table_run(table.drop(5), f"previous={first.folder}")
    with pytest.raises(SystemExit, match="now has the ids 'id'"):
        table_run(table.assign(id=range(1, 61)), f"previous={first.folder}")


@pytest.mark.parametrize("kind", ["texts", "columns"])
def test_a_run_from_python_goes_on_in_the_trainer(train, tiny_model, tickets, tmp_path, kind):
    table, backbone = tickets.table, tiny_model if kind == "texts" else None
    if kind == "columns":
        table = table.assign(body=table.body.str.split().str[0]).rename(columns={"body": "word"})
        table["size"] = [None, *range(59)]
    table.to_parquet(tmp_path / "a.parquet")
    result = fit(tmp_path / "a.parquet", backbone=backbone)
    result.save(tmp_path / "first")
    rows = train(f"previous={tmp_path}/first").rows("predictions.csv")
    assert [row["label"] for row in rows] == result.predictions.label.tolist()


def test_a_table_and_its_setting_must_agree(train, tickets, tmp_path):
    tickets.table.to_csv(tmp_path / "a.csv")
    for overrides, message in [
        (["data=embeddings", f"data.root={tmp_path}/a.csv"], "Read it with data=table"),
        (["data=table", f"data.root={tmp_path}"], "reads CSV"),
        (["data=table", f"data.root={tmp_path}/a.csv", "views.count=2"], "is for images"),
    ]:
        with pytest.raises(SystemExit, match=message):
            train(*overrides)


def test_predict_finds_what_training_embedded(table_run, command, tickets, tmp_path, capsys):
    run = table_run(tickets.table)
    capsys.readouterr()
    output = f"output={run.folder}/p"
    command("predict", f"model={run.folder}", f"input={tmp_path}/tickets.csv", output)
    assert "Embedding 0 texts" in capsys.readouterr().err

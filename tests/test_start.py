"""Starting with no label."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from pyg_augprop import AugPropClassifier, Result, fit
from pyg_augprop.methods import AugProp
from tests.clusters import answer, blobs


@pytest.mark.parametrize("labels", [None, {}, [-1] * 90, [None] * 90])
def test_a_first_list_leads_to_a_model(labels):
    x, _, y = blobs([30] * 3, 0, spread=2)
    start = fit(x, labels)
    assert isinstance(start, Result) and start.estimate is None
    table = start.predictions
    assert table.id.tolist() == list(range(90)) and set(table.status) == {"unknown"}
    assert table[["label", "confidence", "novelty"]].isna().all(axis=None)
    assert start.probabilities.shape == (90, 0)
    assert start.accept().tolist() == [False] * 90
    asked = start.review(9)
    result = start.update(answer(asked, y))
    assert result.predict(x).label.tolist() == y.tolist()
    audited = result.labels.asked_as("audit").nonzero().squeeze(1).tolist()
    assert audited == sorted(asked.id[asked.reason == "audit"]) and len(audited) == 3


def test_it_shows_itself_pickles_and_says_why_it_cannot_predict():
    start = fit(np.eye(4), classes=[3, 1])
    assert repr(pickle.loads(pickle.dumps(start))) == "Result(4 examples, no class yet)"
    assert "none has a class" in start.summary() and "none has a class" in start._repr_html_()
    assert start.probabilities.columns.tolist() == [3, 1]
    with pytest.raises(ValueError, match=r"no model yet.*result\.update"):
        start.predict(np.eye(4))


def test_answers_that_name_no_class_and_then_one(tmp_path):
    x, _, y = blobs([30] * 2, 0, spread=2)
    result, seen = fit(x), set()
    for number, names in enumerate([["(none)", "(skip)"] * 3, ["a"] * 6]):
        asked = result.review(6)
        assert seen.isdisjoint(asked.id)
        seen |= set(asked.id)
        result = result.update(asked.assign(label=names))
        result.save(tmp_path / str(number))
        assert (tmp_path / str(number) / "model.json").exists() == bool(number)
    assert set(result.predictions.label) == {"a"}
    assert "confident" not in {*result.predictions.status}
    assert set(y[result.review(9).id.tolist()].tolist()) == {0, 1}


@pytest.mark.parametrize("x", [[[1.0]], [[1.0, 2]] * 5])
def test_the_smallest_pools(x, tmp_path):
    start = fit(x)
    start.save(tmp_path)
    assert sorted(start.review().id) == list(range(len(x)))
    assert start.update(start.review().assign(label="(skip)")).review().empty


def test_the_estimator_needs_labels():
    with pytest.raises(ValueError, match="y has no label"):
        AugPropClassifier().fit(np.eye(4), [-1] * 4)


def test_the_trainer_starts_and_goes_on(train, tmp_path, capsys):
    x, _, y = blobs([15] * 3, 0, spread=2)
    truth = {str(row): "abc"[label] for row, label in enumerate(y)}
    np.save(tmp_path / "x.npy", x)
    first = train("data=embeddings", f"data.root={tmp_path}/x.npy", "report=true", "precision=0.9")
    written = {"config.yaml", "labels.json", "report.html", "review.csv"}
    assert {path.name for path in first.folder.glob("[!.]*")} == written
    assert f"python -m pyg_augprop.train previous={first.folder}" in capsys.readouterr().out
    assert len(train(f"previous={first.folder}", "review=5").rows("review.csv")) == 5
    assert "No answer is new" in capsys.readouterr().err

    first.answer(lambda _: "(skip)", 2)
    second = train(f"previous={first.folder}")
    answers = second.answer(truth, 12)
    third = train(f"previous={second.folder}")
    assert third.given == answers
    assert {row["id"]: row["label"] for row in third.rows("predictions.csv")} == truth
    batches = json.loads((third.folder / "labels.json").read_text())["batches"]
    assert [len(batch["origins"]) for batch in batches if batch["names"]] == [2, 12]


def test_labels_that_the_data_gains_later_are_read(train, tmp_path):
    x, given, _ = blobs([20] * 2, 2)
    np.savez(tmp_path / "x.npz", x=x)
    first = train("data=embeddings", f"data.root={tmp_path}/x.npz", "method.class_prior=[1,1]")
    assert len(first.rows("review.csv")) == 40
    np.savez(tmp_path / "x.npz", x=x, y=given)
    assert train(f"previous={first.folder}").given == {"0": "0", "1": "0", "20": "1", "21": "1"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,label\n", "No example has a label in"),
        ("file,label\n00.jpg,\n", "No example has a label in"),
        ("file,label\nother.jpg,red\n", "match no example"),
        ("file,label\n20.jpg,red\n", "Unreadable are: 20.jpg"),
    ],
)
def test_labels_that_were_meant_are_missed_aloud(train, photos, table, message):
    (photos.folder / "20.jpg").write_bytes(b"no image")
    photos.table.write_text(table)
    with pytest.raises(SystemExit, match=message):
        train(*photos.settings)


@pytest.mark.parametrize("setting", ["labels=0.1", "experiment=cifar10"])
def test_no_labels_can_be_drawn_from_none(train, photos, setting):
    with pytest.raises(SystemExit, match="No example has a label to draw from"):
        train(*photos.settings, "data.labels_file=null", setting)


def test_a_class_with_a_line_break_can_be_answered():
    result = fit([[0.0], [1], [8], [9]], ["a\nb", None, None, "c"])
    table = pd.DataFrame({"id": [2], "label": ["a b"]})
    assert result.update(table).predictions.label[2] == "a\nb"


def test_a_flat_folder_with_no_label(train, command, photos, tmp_path):
    (photos.folder / "20.jpg").write_bytes(b"no image")
    assert fit(photos.folder, backbone="pixels").predictions.status[20] == "unreadable"
    first = train(*photos.settings, "data.labels_file=null", "report=true")
    assert (first.folder / "report.html").read_text("utf-8").count("<img") == 44
    with pytest.raises(SystemExit, match=r"no model yet.*previous="):
        command(
            "predict", f"model={first.folder}", f"input={photos.folder}", f"output={tmp_path}/p"
        )
    first.answer(photos.truth, 12)
    found = train(f"previous={first.folder}").rows("predictions.csv")
    assert {row["id"]: row["label"] for row in found} == photos.truth | {"20.jpg": ""}


def test_a_prior_waits_for_classes():
    start = fit(np.eye(4), method=AugProp(class_prior={"a": 1, "b": 1}))
    assert start.update({0: "a", 1: "b"}).model.classes == ["a", "b"]

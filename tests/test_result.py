import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_augprop import AugPropClassifier, fit, load_model
from tests.clusters import blobs

X = [[0.0], [1], [8], [9]]


def test_python_the_estimator_and_the_command_agree(train, command, tmp_path):
    x, given, _ = blobs([40] * 12, 3, spread=0.6)
    views = x + 0.3 * torch.randn(2, *x.shape)
    np.savez(tmp_path / "x.npz", x=x, y=given, views=views)
    result = fit(x, given, views=views, seed=3, device="cpu")
    model = AugPropClassifier(random_state=3).fit(x, given, views)
    run = train("data=embeddings", f"data.root={tmp_path}/x.npz", "seed=3", "device=cpu")
    command("predict", f"model={run.folder}", f"input={tmp_path}/x.npz", f"output={tmp_path}/new")

    from_path = fit(tmp_path / "x.npz", seed=3, device="cpu").predictions
    for table in (
        model.result_.predictions,
        from_path,
        pd.read_csv(run.folder / "predictions.csv"),
    ):
        pd.testing.assert_frame_equal(table, result.predictions, check_dtype=False, atol=1e-6)
    for table in (load_model(run.folder).predict(x), pd.read_csv(tmp_path / "new")):
        pd.testing.assert_frame_equal(table, result.predict(x), check_dtype=False, atol=1e-6)
    assert model.transduction_.tolist() == result.predictions.label.tolist()
    assert model.predict(x).tolist() == result.predict(x).label.tolist()
    assert model.estimate_ == result.estimate
    assert [row["id"] for row in run.rows("review.csv")] == [str(i) for i in result.review().id]


def test_a_folder_from_python_goes_on_in_the_command(train, photos, tmp_path):
    (photos.folder / "20.jpg").write_bytes(b"no image")
    result = fit(photos.folder, photos.table, backbone="pixels", views=1)
    expected = [label for name, label in photos.truth.items() if name != "20.jpg"]
    assert result.predictions.label.dropna().tolist() == expected
    assert result.predictions.status[20] == "unreadable"
    assert result.probabilities.loc["20.jpg"].isna().all()
    result.save(tmp_path / "saved")
    assert load_model(tmp_path / "saved").predict(photos.folder).label.dropna().tolist() == expected
    assert result.predict(photos.folder / "04.jpg").label.tolist() == ["green"]
    again = train(f"previous={tmp_path}/saved").folder
    for name in ("predictions.csv", "model.json"):
        assert (again / name).read_bytes() == (tmp_path / "saved" / name).read_bytes()


@pytest.mark.parametrize("names", [(7, 3), (True, False), ("b", "a"), (2.0, 1.0), ("007", "x")])
def test_labels_come_back_as_they_were_given(tmp_path, names):
    result = fit(X, [names[0], None, "", names[1]])
    result.save(tmp_path)
    expected = [names[0]] * 2 + [names[1]] * 2
    for table in (result.predictions, load_model(tmp_path).predict(X)):
        assert [(type(v), v) for v in table.label.tolist()] == [(type(v), v) for v in expected]
    assert set(result.probabilities.columns) == set(names)


@pytest.mark.parametrize(
    "labels",
    [
        {0: "a", 3: "b"},
        pd.Series(["b", "a"], index=[3, 0]),
        pd.Series(["a", None, None, "b"], index=[9, 2, 0, 5], dtype="category"),
        pd.DataFrame({"id": [3, 0], "label": ["b", "a"]}),
        pd.DataFrame({"kind": ["a", None, None, "b"]}),
        np.array(["a", "", "-1", "b"]),
    ],
)
def test_forms_of_labels(labels):
    predictions = fit(X, labels).predictions
    assert predictions.label.tolist() == ["a", "a", "b", "b"]
    assert (predictions.status == "given").tolist() == [True, False, False, True]
    assert predictions.id.tolist() == [0, 1, 2, 3]


def test_a_data_frame_names_its_rows_and_columns(tmp_path):
    frame = pd.DataFrame(
        {"p": [0, 1, 8, 9], "q": [5, 5, 4, 4], "y": [0, -1, -1, 1]}, index=[*"wxyz"]
    )
    result = fit(frame, frame.y[::-1])
    assert result.predictions[["id", "label"]].to_numpy().tolist() == [
        ["w", 0],
        ["x", 0],
        ["y", 1],
        ["z", 1],
    ]
    result.save(tmp_path)
    model = load_model(tmp_path)
    assert model.predict(frame[["y", "q", "p"]]).equals(result.predict(frame[["p", "q"]]))
    with pytest.raises(ValueError, match="lacks columns that the model needs: q"):
        model.predict(frame[["p", "y"]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": ["a", "b"]}, "2 entries, but there are 4 rows"),
        ({"labels": pd.DataFrame({"id": [0], "label": [None]})}, "No example has a label in"),
        ({"labels": [0.5, 1, 2, 3]}, "fractions"),
        ({"labels": ["a", "A", None, None]}, "only by case"),
        ({"classes": ["a", "c"]}, "not among the classes: b"),
        ({"groups": [1, 2]}, "groups has 2 entries"),
        ({"method": "best"}, "must be one of"),
        ({"backbone": "resnet18"}, "holds embeddings already"),
        ({"data": pd.DataFrame({"day": pd.date_range("2024", periods=4)})}, "no column of texts"),
        ({"data": [[0.0], [np.nan], [1], [2]]}, "row 1"),
        ({"data": pd.DataFrame(X, [3, 1, 2, 0]), "labels": pd.Series([*"abab"])}, "one index"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"data": X, "labels": ["a", None, None, "b"]} | arguments)


def test_classes_without_a_label_have_a_column():
    result = fit(X, ["NA", None, None, "EU"], classes=["NA", "AS", "EU"])
    assert result.probabilities.iloc[[0, 3]].to_dict("list") == {
        "NA": [1, 0],
        "AS": [0, 0],
        "EU": [0, 1],
    }


def test_an_update_adds_and_corrects_and_leaves_the_old_result(caplog):
    first = fit(X, ["a", None, None, "b"])
    asked = first.review(2)
    assert first.update(asked).predictions.equals(first.predictions)
    asked.loc[asked.id == 2, "label"] = "c"
    last = first.update(asked).update({0: "d"})
    assert last.predictions.label[[0, 2, 3]].tolist() == ["d", "c", "b"]
    assert "0 from a to d" in caplog.text
    assert first.predictions.label.tolist() == ["a", "a", "b", "b"]


def test_it_shows_itself_and_pickles():
    x, given, _ = blobs([30] * 2, 5, spread=2)
    result = fit(x, np.array(["<b>", "c", None])[given], device="cpu")  # As it is unpickled.
    assert repr(result).startswith("Result(augprop: 60 examples, 2 classes, 10 labels")
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert pickle.loads(pickle.dumps(result)).update().predictions.equals(result.predictions)

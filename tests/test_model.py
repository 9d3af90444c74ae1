import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits

from pyg_augprop import fit, load_model
from pyg_augprop.data.arrays import from_array
from pyg_augprop.data.labels import Labels
from pyg_augprop.data.sources import go_on_from
from tests.conftest import needs

FORMAT_1 = Path(__file__).parent / "model_format_1"
FORMAT_2 = Path(__file__).parent / "model_format_2"
FORMAT_3 = Path(__file__).parent / "model_format_3"
FORMAT_4 = Path(__file__).parent / "model_format_4"
FORMAT_5 = Path(__file__).parent / "model_format_5"


def test_format_1_still_gives_its_answers():
    model, expected = load_model(FORMAT_1), json.loads((FORMAT_1 / "expected.json").read_text())
    assert model.classes == ["ant", "bee"]
    torch.testing.assert_close(model(torch.tensor(expected["x"])), torch.tensor(expected["logits"]))


def test_a_new_process_repeats_the_head(train, tmp_path):
    y = np.arange(300) % 3
    x = np.random.default_rng(0).normal(size=(300, 4)) + y[:, None]
    np.savez(tmp_path / "x.npz", x=x[:200], y=y[:200], x_test=x[200:], y_test=y[200:])
    np.save(tmp_path / "new.npy", x[200:])
    run = train("data=embeddings", f"data.root={tmp_path}/x.npz", "labels=30", "method.head=mlp")
    settings = [f"model={run.folder}", f"input={tmp_path}/new.npy", f"output={run.folder}/new.csv"]
    subprocess.run([sys.executable, "-m", "pyg_augprop.predict", *settings], check=True)
    rows = run.rows("new.csv")
    right = np.mean([row["label"] == str(label) for row, label in zip(rows, y[200:], strict=True)])
    assert right == run.metrics["augprop"]["test_accuracy"]
    prob = load_model(run.folder)(torch.tensor(x[200:]).float()).softmax(dim=1)
    assert [float(row["confidence"]) for row in rows] == pytest.approx(prob.amax(dim=1), abs=1e-5)


def test_an_image_model_exports(train, photos):
    net = ["backbone.name=resnet10t", "backbone.pretrained=false", "backbone.size=32"]
    model = load_model(train(*photos.settings, *net, "method=probe", "views.count=0").folder)
    images = torch.rand(3, 3, 32, 32)
    batch = ({0: torch.export.Dim.AUTO},)
    exported = torch.export.export(model, (images[:2],), dynamic_shapes=batch).module()
    torch.testing.assert_close(exported(images), model(images))


def test_predict_names_what_is_wrong(command, tmp_path, photos):
    np.save(tmp_path / "x.npy", np.ones((2, 9)))
    settings = [f"model={FORMAT_1}", f"input={tmp_path}/x.npy", f"output={tmp_path}/out.csv"]
    for override, message in {
        "device=cpu": "takes 3 columns",
        f"input={photos.folder}": "trained on embeddings",
        f"model={tmp_path}": "no model.json",
        f"output={photos.table}": "overwrite=true",
    }.items():
        with pytest.raises(SystemExit, match=message):
            command("predict", *settings, override)


def test_newer_or_damaged_models_are_refused(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "model"))
    (folder / "model.safetensors").write_bytes(b"half a file")
    with pytest.raises(ValueError, match="damaged"):
        load_model(folder)
    (folder / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="Upgrade"):
        load_model(folder)


@pytest.mark.parametrize(
    "change",
    [{"dim": 300_000_000}, {"dim": 3e8}, {"hidden": "2"}, {"classes": "ab"}, {"classes": [1, 2]}],
)
def test_a_wrong_description_is_refused_without_allocating(tmp_path, change):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "model"))
    description = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(description | change))
    with pytest.raises(ValueError, match="damaged"):
        load_model(folder)


def test_weights_of_another_run_are_refused(tmp_path):
    for name, labels in {"a": ["x", "y"], "b": ["y", "x"]}.items():
        fit([[0.0], [1.0]], labels).save(tmp_path / name)
    shutil.copy(tmp_path / "b/model.safetensors", tmp_path / "a")
    with pytest.raises(ValueError, match="not the one that was saved"):
        load_model(tmp_path / "a")


def test_predict_keeps_the_runs_threshold(train, command, tmp_path):
    np.save(tmp_path / "new.npy", load_digits().data)
    run = train("method.gamma=0.99")
    command(
        "predict", f"model={run.folder}", f"input={tmp_path}/new.npy", f"output={run.folder}/new"
    )
    sure = [float(row["confidence"]) for row in run.rows("new") if row["status"] == "confident"]
    assert 0.99 <= min(sure) < 0.995
    with pytest.raises(SystemExit, match="a file of a run"):
        review = f"output={run.folder}/review.csv"
        command(
            "predict", f"model={run.folder}", f"input={tmp_path}/new.npy", review, "overwrite=true"
        )


def test_format_2_still_gives_its_answers():
    model, expected = load_model(FORMAT_2), pd.read_json(FORMAT_2 / "expected.json")
    found = model.predict(expected[["b", "a"]])
    assert set(found.status) == {"confident", "doubtful", "unknown"}
    pd.testing.assert_frame_equal(found, expected[found.columns], check_dtype=False, atol=1e-5)


@pytest.mark.parametrize(
    "folder",
    [
        FORMAT_3 / "columns",
        FORMAT_3 / "sparse",
        pytest.param(FORMAT_3 / "text", marks=needs("sentence_transformers")),
        pytest.param(FORMAT_4, marks=needs("sentence_transformers")),
        FORMAT_5 / "dense",
        FORMAT_5 / "words",
    ],
)
def test_later_formats_still_give_their_answers(folder):
    found = load_model(folder).predict(next(folder.glob("input.*")))
    expected = pd.read_csv(folder / "expected.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-3)


def test_the_model_of_a_graph_without_features_still_opens():
    model = load_model(FORMAT_5 / "structure")
    assert model.labels == [0, 1, 2]
    with pytest.raises(ValueError, match="knows only that graph"):
        model.predict(FORMAT_5 / "dense/input.npz")


def test_a_model_is_written_in_the_earliest_format_that_holds_it():
    for cell, version in ((2, 2), (None, 3)):
        model = fit(pd.DataFrame({"a": [0, 1, cell]}), ["x", "y", None]).model
        assert json.loads(model.files()["model.json"])["format_version"] == version


def test_a_stored_runs_labels_still_open():
    labels = go_on_from(FORMAT_2, Labels(from_array(np.zeros((90, 1)))))
    assert Counter(labels.as_given(list(labels.answers.values()))) == {3: 14, 7: 12, "(none)": 1}
    assert labels.asked_as("audit").nonzero().flatten().tolist() == [20]
    assert (labels.declared, labels.groups[1]) == (("3", "7", "9"), "0")


def test_a_stored_runs_descriptions_still_open():
    labels = go_on_from(FORMAT_4, Labels(from_array(np.zeros((90, 1)))))
    assert labels.descriptions == {"wasp": "paper nest sting"}


def test_a_run_of_the_first_release_goes_on(train, photos, tmp_path):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "old"))
    settings = (folder / "config.yaml").read_text()
    (folder / "config.yaml").write_text(settings.replace("FOLDER", str(tmp_path)))
    run = train(f"previous={folder}")
    assert run.given == dict(list(photos.truth.items())[:12]) | {"30.jpg": "red"}
    assert list(run.metrics) == ["harmonic", "probe"]

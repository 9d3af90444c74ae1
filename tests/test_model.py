import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from pyg_augprop import load_model

FORMAT_1 = Path(__file__).parent / "model_format_1"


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

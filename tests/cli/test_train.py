import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import torch

from pyg_augprop import load_model
from pyg_augprop.methods import METHODS

TINY_NET = ["backbone.name=resnet10t", "backbone.pretrained=false", "backbone.size=32"]


def labels_by_id(run):
    return {row["id"]: row["label"] for row in run.rows("predictions.csv")}


def test_the_bare_command(train, capsys):
    run = train()
    ours, probe = run.metrics["augprop"], run.metrics["probe"]
    assert ours["test_accuracy"] > probe["test_accuracy"] + 0.04 > 0.8
    assert ours["gap"] == pytest.approx(ours["transductive_accuracy"] - ours["test_accuracy"])
    error = 1 - ours["transductive_accuracy"]
    assert ours["scaled_residual"] == pytest.approx(50 * (error - ours["cut_proxy"]))
    assert "test accuracy" in capsys.readouterr().out


@pytest.mark.parametrize("method", METHODS)
def test_test_labels_change_nothing(train, tmp_path, method):
    rng, y, outputs = np.random.default_rng(0), np.arange(90) % 3, []
    x = rng.normal(size=(90, 5)) + y[:, None]
    for y_test in (y, rng.permutation(y)):
        np.savez(tmp_path / "x.npz", x=x, y=y, x_test=x, y_test=y_test)
        settings = [
            "data=embeddings",
            f"data.root={tmp_path}/x.npz",
            "labels=9",
            "graph.rho=1",
        ]
        run = train(*settings, f"method={method}")
        outputs.append(
            [(run.folder / n).read_bytes() for n in ("predictions.csv", "model.safetensors")]
        )
    assert outputs[0] == outputs[1]


def test_a_flat_folder_with_a_truncated_image(train, photos, capsys):
    broken = photos.folder / "20.jpg"
    broken.write_bytes(broken.read_bytes()[:-60])
    (photos.folder / ".DS_Store").write_bytes(b"x")
    run = train(*photos.settings)
    assert list(labels_by_id(run).items()) == list((photos.truth | {"20.jpg": ""}).items())
    assert [row["id"] for row in run.rows("unreadable.csv")] == ["20.jpg"]
    assert "20.jpg" in capsys.readouterr().err
    assert [row["status"] for row in run.rows("predictions.csv")].count("given") == 12
    assert run.metrics["augprop"]["test_accuracy"] is None
    assert run.metrics["augprop"]["estimated_accuracy"]["value"] == pytest.approx(1, abs=0.01)


def test_a_test_set_that_lacks_a_class(train, photos, tmp_path):
    for name, label in photos.truth.items():
        part = "test" if name > "36" and label != "green" else "train"
        (tmp_path / "set" / part / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(photos.folder / name, tmp_path / "set" / part / label)
    run = train("data=folder", f"data.root={tmp_path}/set", "backbone=pixels", "labels=6")
    assert run.metrics["augprop"]["test_accuracy"] == 1


def test_names_stay_text(train, photos):
    names = {"red": "<script>alert(1)</script>", "green": "=cmd() $\\x$ 猫"}
    text = photos.table.read_text().replace("red", names["red"]).replace("green", names["green"])
    photos.table.write_text(text, encoding="utf-8")
    run, tags, texts = train(*photos.settings, "report=true"), [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((run.folder / "report.html").read_text(encoding="utf-8"))
    assert {"img", "circle", "table"} <= set(tags)
    assert tags.count("script") == 2  # Our own, and its data.
    assert set(names.values()) <= set(texts)
    assert set(labels_by_id(run).values()) == {names["red"], "'" + names["green"], "blue"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("graph.k=abc", "graph.k"),
        ("graph.kk=3", "graph.kk"),
        ("graph.k=0", "graph.k must be positive"),
        ("graph.rho=wide", "rho"),
        ("labels=0", "labels must be"),
        ("labels=5000", "labels=5000"),
        ("method.class_prior=[1,2]", "2 entries"),
        ("backbone.name=nonesuch", "no model named"),
        ("encoder.finetune=true", "with weights"),
        ("data.root=nowhere", "not a folder"),
        ("device=abacus", "device=abacus"),
        ("method.lam=1", "augprop does not use lam"),
        ("graph.scope=pool", "augprop does not use scope"),
        ("method.rounds=many", "rounds"),
        ("method.class_prior={red:1,green:2}", "lacks the classes ['blue']"),
        ("method._target_=pathlib.Path", "no pyg_augprop.Method"),
        ("previous=nowhere", "not the folder of a finished run"),
    ],
)
def test_short_errors_come_before_the_work(train, photos, tmp_path, capsys, override, message):
    with pytest.raises(SystemExit) as stop:
        train(*photos.settings, override)
    text = capsys.readouterr().err + str(stop.value)
    assert message in text
    assert "Traceback" not in text
    assert not (tmp_path / "cache").exists()


def test_fresh_views_cost_more_encoding(train, photos):
    run = train(*photos.settings, "encoder.fresh_views=true", "encoder.epochs=3")
    assert [entry["encoder_passes"] for entry in run.metrics.values()] == [45 * 7, 45 + 12 * 6]
    assert labels_by_id(run) == photos.truth


def test_a_tuned_encoder_is_saved(train, command, photos, tmp_path):
    settings = [*photos.settings, *TINY_NET, "method=laplacian", "method.steps=5", "views.count=1"]
    schedule = ["encoder.epochs=2", "encoder.rebuild_every=2", "encoder.steps=2"]
    frozen, tuned = train(*settings), train(*settings, "encoder.finetune=true", *schedule)
    hashes = {load_model(run.folder).backbone.describe()["sha256"] for run in (frozen, tuned)}
    assert len(hashes) == 2
    assert (
        tuned.metrics["probe"]["estimated_accuracy"]
        == frozen.metrics["probe"]["estimated_accuracy"]
    )
    command(
        "predict", f"model={tuned.folder}", f"input={photos.folder}", f"output={tuned.folder}/p"
    )
    assert {row["id"]: row["label"] for row in tuned.rows("p")} == photos.truth


def test_an_experiment_resumes(train, monkeypatch):
    grid = ["experiment=cifar10", "data=digits", "experiment.labels=[20,0.1]"]
    grid += ["experiment.seeds=[0,1]", "experiment.methods=[harmonic]"]
    first = train(*grid)
    assert len(first.rows("results.csv")) == 8
    assert "data:image/png" in (first.folder / "report.html").read_text(encoding="utf-8")
    monkeypatch.setattr("pyg_augprop.cli.experiment.Result", lambda *_, **__: pytest.fail())
    assert train(*grid).rows("results.csv") == first.rows("results.csv")


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_sweeps(command, tmp_path, launcher):
    sweep = ["--multirun", "seed=0,1", "method=probe", "report=false", f"hydra/launcher={launcher}"]
    command("train", *sweep, f"hydra.sweep.dir={tmp_path}")
    assert len({path.read_bytes() for path in tmp_path.glob("*/metrics.json")}) == 2


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_one_bad_job_does_not_stop_a_sweep(command, tmp_path, capfd, launcher):
    sweep = ["--multirun", "graph.k=0,5", "method=probe", f"hydra/launcher={launcher}"]
    with pytest.raises(SystemExit) as stop:
        command("train", *sweep, "report=false", f"hydra.sweep.dir={tmp_path}")
    assert stop.value.code == 1
    assert [path.parent.name for path in tmp_path.glob("*/metrics.json")] == ["1"]
    assert "Traceback" not in capfd.readouterr().err


def test_a_variant_has_its_own_probe_and_an_unused_setting_is_refused(train):
    grid = ["experiment=cifar10", "data=digits", "experiment.labels=[20]", "experiment.seeds=[0]"]
    grid += [
        "experiment.methods=[stiff,hinged]",
        "+experiment.variants.hinged={name:probe,loss:hinge}",
    ]
    grid += ["+experiment.variants.stiff={name:probe,weight_decay:100}"]
    assert len({row["test_accuracy"] for row in train(*grid).rows("results.csv")}) == 3
    for unused in ("method.lam=1", "+experiment.variants.stiff.head=mlp"):
        with pytest.raises(SystemExit, match="use"):
            train(*grid, unused)


def test_an_experiment_hands_a_setting_to_the_methods_that_have_it(train):
    grid = ["experiment=cifar10", "data=digits", "experiment.labels=[20]", "experiment.seeds=[0]"]
    grid += ["experiment.methods=[laplacian]", "graph.batch_size=50"]
    few, more = (train(*grid, f"method.steps={n}").rows("results.csv") for n in (2, 4))
    assert few[0] == more[0]
    assert float(few[1]["flops"]) < float(more[1]["flops"])


@pytest.mark.parametrize("name", ["Größe", "photos (2)", "猫 it's", "a=b"])
def test_any_path_needs_no_quotes(train, photos, tmp_path, name):
    folder, table = (
        photos.folder.rename(tmp_path / name),
        photos.table.rename(tmp_path / f"{name}.csv"),
    )
    paths = [f"data.root={folder}", f"data.labels_file=[{table}]"]
    run = train("data=folder", *paths, "backbone=pixels", folder=tmp_path / f"run {name}")
    assert labels_by_id(run) == photos.truth


def test_a_run_says_what_it_read_before_it_embeds(train, photos, capsys):
    train(*photos.settings, "device=cpu")
    said = capsys.readouterr().err.partition("Embedding")[0]
    for part in (
        "blue (4); green (4); red (4)",
        "33 unlabelled",
        "'file' and 'label'",
        "Device: cpu",
    ):
        assert part in said


def test_a_normal_run_prints_no_warning_and_no_theory(tmp_path):
    command = [sys.executable, "-m", "pyg_augprop.train", f"hydra.run.dir={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search("(?i)warn|cut proxy|flop|residual", done.stdout + done.stderr)
    assert re.search(r"precision +\| recall", done.stdout)


def test_a_users_method_by_its_class(train, tmp_path):
    own = "examples.own_method.NearestMean"
    first = train(f"method._target_={own}", "method.steps=1")
    (tmp_path / "method").mkdir()
    (tmp_path / "method/mine.yaml").write_text(f"_target_: {own}\nsteps: 1")
    second = train("method=mine", f"hydra.searchpath=[file://{tmp_path}]")
    assert first.metrics == second.metrics == train(f"previous={first.folder}").metrics
    longer = train(f"previous={first.folder}", "method.steps=9").metrics["NearestMean"]
    assert longer["test_accuracy"] > first.metrics["NearestMean"]["test_accuracy"] > 0.7


def test_a_whole_run_on_each_device(train, command, photos, device):
    with torch.device("cpu"):
        first = train(*photos.settings, *TINY_NET, f"device={device}", "report=true")
        first.answer(photos.truth, 3)
        run = train(f"previous={first.folder}", "method.head=mlp", "precision=0.9")
        paths = [f"model={run.folder}", f"input={photos.folder}", f"output={run.folder}/new"]
        command("predict", *paths, f"device={device}")
    assert labels_by_id(run) == {row["id"]: row["label"] for row in run.rows("new")} == photos.truth


def test_predict_finds_what_training_embedded(train, command, photos, capsys):
    run = train(*photos.settings, *TINY_NET)
    capsys.readouterr()
    command("predict", f"model={run.folder}", f"input={photos.folder}", f"output={run.folder}/p")
    assert "Embedding 0 images; 45 are in the cache" in capsys.readouterr().err

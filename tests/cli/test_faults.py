"""Kills, full disks and other processes."""

import errno
import os
import socket
import subprocess
import sys

import pytest
import torch

RESULTS = ("predictions.csv", "review.csv", "metrics.json", "model.safetensors")

# Dies without any clean-up at the given rename: each is a cache piece or a result moving in.
KILLED = """
import os, pathlib, runpy, sys
from pyg_augprop.backbones import stream
import pyg_augprop.cli.train
stream._SECONDS_A_PIECE, rename, base = 0, pathlib.Path.replace, sys.argv[1]
for fatal in (3, 7, 10, 14):
    if os.fork():
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 9
        continue
    left = iter(range(fatal - 1, -1, -1))
    pathlib.Path.replace = lambda *args: rename(*args) if next(left) else os._exit(9)
    sys.argv[1:2] = f"hydra.run.dir={base}/run-{fatal}", f"cache_dir={base}/cache-{fatal}"
    runpy.run_module("pyg_augprop.train", run_name="__main__")
    os._exit(0)
"""


def results(folder):
    return [(folder / name).read_bytes() for name in RESULTS]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_run_resumes(train, photos, tmp_path):
    settings = [*photos.settings, "report=false", "device=cpu"]
    subprocess.run([sys.executable, "-c", KILLED, tmp_path, *settings], check=True)
    clean = train(*settings).folder
    for fatal in (3, 7, 10, 14):
        assert list((tmp_path / f"cache-{fatal}").glob("*/*.safetensors"))
        folder = tmp_path / f"run-{fatal}"
        train(*settings, f"cache_dir={tmp_path}/cache-{fatal}", "overwrite=true", folder=folder)
        assert results(folder) == results(clean)


def test_two_runs_share_a_cache(train, photos, tmp_path):
    command = [sys.executable, "-m", "pyg_augprop.train", *photos.settings, "report=false"]
    runs = [subprocess.Popen([*command, f"hydra.run.dir={tmp_path}/{name}"]) for name in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    clean = train(*photos.settings, f"cache_dir={tmp_path}/other").folder
    assert results(tmp_path / "a") == results(tmp_path / "b") == results(clean)


@pytest.mark.parametrize("writes", [0, 1, 4])
def test_a_full_disk_damages_nothing(train, photos, tmp_path, monkeypatch, writes):
    folder = train(*photos.settings).folder
    before = {path: path.read_bytes() for path in folder.iterdir()}
    left = iter(range(writes, -1, -1))

    def fsync(_):
        if not next(left, 0):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(SystemExit, match="No space left"):
        train(*photos.settings, "views.seed=1", "overwrite=true", folder=folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert not list(tmp_path.rglob("*.partial"))


def test_two_ranks_give_the_result_of_one(train, photos, tmp_path):
    (photos.folder / "21.jpg").write_bytes(b"not an image")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "pyg_augprop.train"]
    settings = [*photos.settings, "device=cpu", "report=false"]
    done = subprocess.run(
        [*launch, *settings, f"hydra.run.dir={tmp_path}/ranks", f"cache_dir={tmp_path}/other"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Embedding 23 images" in done.stderr
    clean = train(*settings)
    shared = type(clean)(tmp_path / "ranks").rows("predictions.csv")
    for ours, theirs in zip(shared, clean.rows("predictions.csv"), strict=True):
        assert (ours["id"], ours["label"]) == (theirs["id"], theirs["label"])
        # Each rank has fewer threads, which sum in another order.
        confidence = float(theirs["confidence"] or 0)
        assert float(ours["confidence"] or 0) == pytest.approx(confidence, abs=1e-3)


def test_ctrl_c_is_one_line(train, monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("pyg_augprop.cli.train.Result", interrupt)
    with pytest.raises(SystemExit) as stop:
        train()
    assert stop.value.code == 130
    assert capsys.readouterr().err.splitlines()[-1].startswith("Stopped.")


def test_a_failed_allocation_is_one_line(train, monkeypatch):
    monkeypatch.setattr("pyg_augprop.cli.train.Result", lambda *_, **__: torch.empty(2**50))
    with pytest.raises(SystemExit, match="allocate memory"):
        train()


def test_an_experiment_runs_without_a_cache(train, tmp_path):
    (tmp_path / "file").touch()
    grid = ["experiment.labels=[20]", "experiment.seeds=[0]", "experiment.methods=[probe]"]
    assert len(train(*grid, f"cache_dir={tmp_path}/file/cache").rows("results.csv")) == 1

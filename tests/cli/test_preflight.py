"""What the commands answer before they load torch."""

import gc
import subprocess
import sys
from dataclasses import asdict

import pytest

from pyg_augprop.methods import METHODS
from pyg_augprop.settings import METHOD_FIELDS

# A module that is None cannot be imported.
WITHOUT_LIBRARIES = """
import runpy, sys
sys.modules |= dict.fromkeys(["torch", "torch_geometric", "numpy", "pandas", "sklearn"])
runpy.run_module(f"pyg_augprop.{sys.argv.pop(1)}", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --help", "rounds: "),
        ("train method=laplacian --cfg job", "normalization: class"),
        ("train sed=1", "Key 'sed' not in"),
        ("train method.runds=1", "augprop does not use runds"),
        ("train experiment=cifar10 method.runds=1", "No method of this experiment uses runds"),
        ("train data=embeddings data.root=no.npz", "no.npz does not exist"),
        ("train data=folder data.root=. data.labels_file=no.csv", "no.csv does not exist"),
        ("train data=folder data.root=. backbone.weights=no.safetensors", "does not exist"),
        ("train classes=no.yaml", "no.yaml"),
        ("train previous=no", "not the folder of a finished run"),
        ("predict --help", "output: predictions.csv"),
        ("predict modle=run", "Key 'modle' not in"),
        ("predict model=. input=no.npz", "no.npz does not exist"),
        ("predict model=no input=.", "no has no model.json"),
    ],
)
def test_help_and_slips_need_no_large_library(tmp_path, line, message):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_LIBRARIES, *line.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert message in done.stdout + done.stderr
    assert done.returncode == ("--" not in line)


def test_the_command_knows_each_method_and_its_defaults():
    known = {name: asdict(kind()) for name, kind in METHOD_FIELDS.items()}
    assert known == {name: asdict(kind()) for name, kind in METHODS.items()}


def test_a_failed_import_leaves_the_collector_on(train, monkeypatch):
    monkeypatch.delitem(sys.modules, "pyg_augprop.cli.train", raising=False)
    monkeypatch.setitem(sys.modules, "pyg_augprop.cli.ranks", None)
    with pytest.raises(SystemExit, match="ranks"):
        train()
    assert gc.isenabled()

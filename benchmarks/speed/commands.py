"""The commands from start to exit, beside the imports that no PyG program can avoid."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.speed.timing import Race

#: Each command's arguments, and the status that it must end with.
_COMMANDS = {
    "train --help": ("train --help", 0),
    "train, a misspelt setting": ("train sed=1", 1),
    "train, a missing file": ("train data=embeddings data.root=missing.npz", 1),
    "predict --help": ("predict --help", 0),
    "predict, a misspelt setting": ("predict modle=run", 1),
    "predict, a missing file": ("predict model=run input=missing.npz", 1),
    "train on the digits, with the report": ("train hydra.run.dir=run overwrite=true", 0),
    "predict on 1,797 embeddings": ("predict model=run input=digits.npy overwrite=true", 0),
}


def _python(folder: str, arguments: list[str], status: int = 0) -> None:
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(f"{arguments} ended with {done.returncode}: {done.stderr}")


def races() -> Iterator[Race]:
    """The imports come first, so each command's time is given over theirs."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "digits.npy", load_digits().data)
        imports = "import torch, torch_geometric"
        contestants = {imports: partial(_python, folder, ["-c", imports])}
        for name, (line, status) in _COMMANDS.items():
            arguments = f"-m pyg_augprop.{line}".split()
            contestants[name] = partial(_python, folder, arguments, status)
        yield Race("commands, from start to exit", contestants)

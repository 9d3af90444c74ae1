"""Replaces a run's files whole or not at all, and never touches a person's.

The old files all move out before a new one moves in, so the folder never shows a mixture. One
rename in between decides which of the two runs a kill leaves, and the next reader completes it.
"""

import hashlib
import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from pyg_augprop.storage import check_writable, write_to_disk, writing_to

RUN_FILES = (
    *("config.yaml", "metrics.json", "model.json", "model.safetensors", "labels.json"),
    *("predictions.csv", "review.csv", "unreadable.csv", "report.html"),
)
_MANIFEST = ".manifest.json"  # The hash of each file that we wrote.
_LOCK, _SWAP = ".lock", ".swap"


def check_free(folder: Path, names: Collection[str], overwrite: bool) -> None:
    """Fails now, and not after the work, if the folder cannot take these files."""
    check_writable(folder)
    settle(folder)
    _replaceable(folder, names, overwrite)


def _replaceable(folder: Path, names: Collection[str], overwrite: bool) -> list[str]:
    """Returns the old run's untouched files, and refuses if any other is in the way."""
    hashes = {}
    with suppress(FileNotFoundError, ValueError):
        hashes = dict(json.loads((folder / _MANIFEST).read_bytes()))
    present = [path for path in folder.glob("*") if path.name in hashes and path.is_file()]
    ours = [path.name for path in present if _hash(path.read_bytes()) == hashes[path.name]]
    if theirs := [name for name in names if name not in ours and (folder / name).exists()]:
        going_on = f", with previous={folder} to use its answers" * ("review.csv" in theirs)
        raise FileExistsError(
            f"{folder} holds {', '.join(theirs)}, which a person may have written or edited. Such "
            f"files are never replaced. Choose another folder (hydra.run.dir){going_on}."
        )
    if ours and not overwrite:
        raise FileExistsError(
            f"{folder} already holds a run. Choose another folder (hydra.run.dir), or pass "
            "overwrite=true, which replaces no file that a person has edited."
        )
    return ours


def publish(folder: Path, files: dict[str, bytes], overwrite: bool) -> None:
    """Makes these files the folder's run."""
    manifest = json.dumps({name: _hash(content) for name, content in files.items()}, indent=2)
    new, old, ready = (folder / _SWAP / name for name in ("new", "old", "ready"))
    with writing_to(folder), _lock(folder):
        settle(folder)
        try:
            new.mkdir(parents=True)
            old.mkdir()
            for name, content in (files | {_MANIFEST: manifest.encode()}).items():
                write_to_disk(new / name, content)
            for name in (*_replaceable(folder, files, overwrite), _MANIFEST):
                _move_out(folder / name, old / name)
            new.replace(ready)
        finally:
            settle(folder)


def settle(folder: Path) -> None:
    """Completes or undoes a replacement that was cut short."""
    swap = folder / _SWAP
    if not swap.exists():
        return
    with _lock(folder):
        for path in (swap / ("ready" if (swap / "ready").exists() else "old")).glob("*"):
            if not (folder / path.name).exists():
                path.replace(folder / path.name)
        for part in (swap / "old", swap):  # In this order, so that no kill brings old files back.
            shutil.rmtree(part, ignore_errors=True)


def require_model(folder: Path) -> None:
    """Settles the folder, and says why it holds no model if it does not."""
    settle(folder)
    if (folder / "model.json").is_file():
        return
    if (folder / "review.csv").is_file():
        raise FileNotFoundError(
            f"{folder} has no model yet, since no example had a class. Answer its review list "
            "(report.html or review.csv), train again with previous=, and give that new run."
        )
    raise FileNotFoundError(f"{folder} has no model.json. Give the folder of a finished run.")


def _move_out(path: Path, target: Path) -> None:
    try:
        path.replace(target)
    except FileNotFoundError:
        pass
    except PermissionError as error:
        raise PermissionError(
            f"Cannot replace {path}. Is it open in a spreadsheet? The earlier run is intact."
        ) from error


def _lock(folder: Path) -> FileLock:
    return FileLock(folder.resolve() / _LOCK, is_singleton=True)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

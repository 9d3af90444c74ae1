"""Finds the images in a folder, and the classes that its layout gives them."""

import logging
import os
from pathlib import Path

from pyg_augprop.data.examples import Dataset, Examples, listing

log = logging.getLogger(__name__)

# HEIC needs a Pillow plugin. It is here so that such photos are reported, and not passed over.
_SUFFIXES = tuple(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
_UNLABELLED = ("unlabelled", "unlabeled")


def list_images(root: Path) -> Examples:
    """Returns every image below ``root``, unlabelled, sorted by relative path."""
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder")
    ids = []
    pending = [(root, "", frozenset([root.resolve()]))]
    while pending:
        folder, prefix, above = pending.pop()
        for entry in os.scandir(folder):
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if not entry.is_dir():
                ids += [prefix + entry.name] if entry.name.lower().endswith(_SUFFIXES) else []
            elif (target := Path(entry).resolve()) not in above:  # A link may lead back up.
                pending.append((target, f"{prefix}{entry.name}/", above | {target}))
    if not ids:
        raise ValueError(f"{root} holds no images ({' '.join(_SUFFIXES)})")
    ids.sort()
    return Examples(ids, [None] * len(ids), [root / name for name in ids])


def read_folder(root: Path, class_folders: bool) -> Dataset:
    """Reads ``CLASS/*`` and ``unlabelled/*``, or ``train/CLASS/*`` beside ``test/CLASS/*``.

    Args:
        root: The folder.
        class_folders: Whether folder names label the pool. They always label the test set.
    """
    ids = list_images(root).ids
    has_train = any(name.lower().startswith("train/") for name in ids)
    rows: dict[str, list[tuple[str, str | None]]] = {"pool": [], "test": [], "unused": []}
    for name in ids:
        folders, part = name.split("/")[:-1], "pool"
        top = folders[0].lower() if folders else ""
        if has_train and top in ("train", "test"):
            folders = folders[1:]
        elif has_train and class_folders and top not in ("", *_UNLABELLED):
            part = "unused"
        label = folders[0] if folders and folders[0].lower() not in _UNLABELLED else None
        if has_train and top == "test" and label is not None:
            part = "test"
        rows[part].append((name, label if class_folders or part == "test" else None))
    if unused := sorted({name.split("/")[0] for name, _ in rows["unused"]}):
        log.warning(
            f"Beside train/, only test/ and unlabelled/ are read. Not read: {listing(unused)}"
        )

    def examples(part: str) -> Examples:
        names = [name for name, _ in rows[part]]
        return Examples(names, [label for _, label in rows[part]], [root / name for name in names])

    return Dataset(examples("pool"), examples("test") if rows["test"] else None)

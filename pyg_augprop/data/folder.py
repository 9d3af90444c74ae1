"""Finds the images in a folder, and the classes that its layout gives them."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from pathlib import PurePosixPath as Folder

from pyg_augprop.data.examples import Examples, listing
from pyg_augprop.data.layout import AmbiguousLayoutError, Layout, is_unlabelled

log = logging.getLogger(__name__)

# HEIC and JPEG XL need Pillow plugins. They are here to be reported, and not passed over.
_FORMATS = (
    ".apng .avif .bmp .gif .heic .heif .j2k .jfif .jp2 .jpe .jpeg .jpg .jxl .pbm .pfm .pgm .png "
    ".pnm .ppm .tga .tif .tiff .webp"
)
_SUFFIXES = _FORMATS.split()
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")  # Resource forks, and Synology's thumbnails.
_TABLES = ("metadata.csv", "metadata.jsonl")


def list_images(root: Path) -> Examples:
    """Returns every image below ``root``, unlabelled, sorted by relative path."""
    ids = _image_names(root)
    return Examples(ids, [None] * len(ids), [root / name for name in ids])


def _image_names(root: Path) -> list[str]:
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder")
    ids = []
    pending = [(root, "", frozenset([root.resolve()]))]
    while pending:
        folder, prefix, above = pending.pop()
        for entry in filter(_is_visible, os.scandir(folder)):
            suffix = os.path.splitext(entry.name)[1].lower()
            if entry.is_symlink() and not os.path.exists(entry):
                # A broken link is listed as unreadable if it may stand for an image or a folder.
                ids += [prefix + entry.name] if suffix in ("", *_SUFFIXES) else []
            elif not entry.is_dir():
                ids += [prefix + entry.name] if suffix in _SUFFIXES and entry.is_file() else []
            elif (target := Path(entry).resolve()) not in above:  # A link may lead back up.
                pending.append((target, f"{prefix}{entry.name}/", above | {target}))
    if not ids:
        raise ValueError(f"{root} holds no images ({_FORMATS})")
    return sorted(ids)


def find_tables(root: Path) -> list[tuple[Path, str]]:
    """Returns Hugging Face's metadata tables in ``root`` and its folders, with their prefixes."""
    prefixes = ["", *sorted(f"{entry.name}/" for entry in filter(_is_visible, os.scandir(root)))]
    tables = [(root / prefix / name, prefix) for prefix in prefixes for name in _TABLES]
    return [(path, prefix) for path, prefix in tables if os.path.isfile(path)]


def read_folder(root: Path, has_table: bool) -> Examples:
    """Reads class folders, splits of them and unlabelled images. See ``docs/files.md``.

    Args:
        root: The folder.
        has_table: Whether labels also come from a table. The folders may then mean anything, so
            their labels are not certain, and an ambiguous layout gives none instead of an error.
    """
    ids = _image_names(root)
    parents = [name.rpartition("/")[0] for name in ids]
    folders = {parent: Folder(parent) for parent in set(parents)}
    try:
        pool, test = Layout(set(folders.values())).class_folders()
    except AmbiguousLayoutError:
        if not has_table:
            raise
        log.info(f"The folders of {root} show no clear classes, so only the table gives labels")
        pool, test = set(), set()

    classes = pool | test
    class_of = {
        parent: next((above for above in (folder, *folder.parents) if above in classes), None)
        for parent, folder in folders.items()
    }
    unlabelled = {folder for parent, folder in folders.items() if class_of[parent] is None}
    is_marked = any(is_unlabelled(up) for folder in unlabelled for up in (folder, *folder.parents))
    certain = not has_table or (is_marked and len(pool) > 1)
    if certain:
        _report(pool, test, unlabelled)

    def examples(held_out: bool) -> Examples:
        label_of = {
            parent: at.name if at else None
            for parent, at in class_of.items()
            if (at in test) == held_out
        }
        rows = zip(ids, parents, strict=True)
        labels = {name: label_of[parent] for name, parent in rows if parent in label_of}
        paths = [root / name for name in labels]
        return Examples(list(labels), list(labels.values()), paths, labels_are_certain=certain)

    return replace(examples(False), test=examples(True) if test else None)


def _is_visible(entry: os.DirEntry) -> bool:
    return not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS


def _report(pool: set[Folder], test: set[Folder], unlabelled: set[Folder]) -> None:
    roles = {
        "Class folders": {folder.parent for folder in pool},
        "Test set": {folder.parent for folder in test},
        "Unlabelled images": unlabelled,
    }
    for role, folders in roles.items():
        if folders:
            log.info(f"{role}: {listing(f'{folder}/' for folder in sorted(folders))}")

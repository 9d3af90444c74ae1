"""Tells what a path holds by its name, without loading a reader."""

import os
from os import PathLike
from pathlib import Path

PARQUET = (".parquet", ".pq")
REFUSED = (".xls", ".ods", ".numbers")
JSON = (".json", ".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", *JSON, *PARQUET, *REFUSED)
EMBEDDINGS = (".npz", ".npy", ".safetensors")


def is_table_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in TABLES


def is_embeddings_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in EMBEDDINGS


def existing(name: str | PathLike) -> Path:
    if not os.path.exists(path := Path(name).expanduser()):  # A text may be too long for a path.
        hint = ". Put a text in a list." * (
            isinstance(name, str) and " " in name and not path.suffix
        )
        raise FileNotFoundError(f"{path!s:.300} does not exist: it is not a folder or a file{hint}")
    return path

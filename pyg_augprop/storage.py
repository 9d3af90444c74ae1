"""Writes that either finish or leave nothing behind, and a guard on memory."""

import os
import uuid
from pathlib import Path

import psutil


def write_atomically(path: Path, content: bytes) -> None:
    """Replaces ``path`` in one step, so that no reader sees a part of it."""
    write_together(path.parent, {path.name: content})


def write_together(folder: Path, files: dict[str, bytes]) -> None:
    """Writes every file in full before any replaces an older one."""
    staged = {name: folder / f".{uuid.uuid4().hex}.partial" for name in files}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with staged[name].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for name, path in staged.items():
            path.replace(folder / name)
    except OSError as error:
        raise OSError(
            error.errno, f"Cannot write to {folder}: {error.strerror}. Earlier files are intact."
        ) from error
    finally:
        for path in filter(Path.exists, staged.values()):
            path.unlink()


def require_memory(needed: float, job: str, advice: str) -> None:
    """Refuses a job that needs more bytes than are free."""
    available = psutil.virtual_memory().available
    if needed > available:
        raise MemoryError(
            f"{job} needs about {needed / 2**30:,.1f} GiB of memory, and "
            f"{available / 2**30:,.1f} GiB are free. {advice}"
        )


def check_writable(folder: Path) -> None:
    """Fails now, and not after the work, if the folder cannot take a file."""
    probe = folder / f".{uuid.uuid4().hex}.partial"
    write_atomically(probe, b"\n")
    probe.unlink()

"""The command that goes on from a run."""

import re
import shlex
from pathlib import PurePath


def next_command(folder: str, answers: str | None = None) -> str:
    """Returns a line for a POSIX shell. After ``run1`` it writes to ``run2``."""
    path = PurePath(folder)
    settings: dict[str, object] = {"previous": path.as_posix(), "data.labels_file": answers}
    if numbered := re.fullmatch(r"(\D+)(\d+)", path.name):
        number = str(int(numbered[2]) + 1).zfill(len(numbered[2]))
        settings["hydra.run.dir"] = path.with_name(numbered[1] + number).as_posix()
    given = [_argument(key, str(value)) for key, value in settings.items() if value]
    return " ".join(["python -m pyg_augprop.train", *given])


def _argument(key: str, path: str) -> str:
    if re.fullmatch(r"[A-Za-z/~][\w./-]*", path):
        return f"{key}={path}"
    # Twice quoted: Hydra would take a comma for a sweep, and 007 for a number.
    return shlex.quote('{}="{}"'.format(key, path.replace('"', r"\"")))


def next_step(folder: str, with_report: bool) -> str:
    page = f"label the rows in {folder}/report.html, which then gives you the command to run.\nOr "
    return (
        f"Next: {page * with_report}fill in the label column of {folder}/review.csv, and run\n"
        f"  {next_command(folder)}"
    )

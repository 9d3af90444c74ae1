"""What the report needs for the review list to be answered in it."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from pyg_augprop.data.class_names import name_of
from pyg_augprop.data.labels import AUDIT, Labels, on_one_line
from pyg_augprop.evaluation.cards import card
from pyg_augprop.evaluation.next_step import next_command

_FILE = "ANSWERS_FILE"  # The page puts in the name under which it saved.
_WHY = {
    AUDIT: "Drawn at random, to measure the accuracy",
    "disputed": "The model disputes the given label",
    "label next": "Stands for many others",
}


def labelling(labels: Labels, asked: pd.DataFrame, folder: str, in_python: bool) -> dict[str, Any]:
    """Returns the rows' cards, and the ``task`` that ``templates/labelling.js`` reads."""
    examples, download = labels.examples, f"~/Downloads/{_FILE}"
    commands = [f'result = result.update("{download}")'] * in_python
    if examples.root or not in_python:  # The trainer cannot read again what was only in memory.
        commands.append(next_command(folder, download))
    task = {
        "rows": [_row(examples.ids[row], item) for row, item in asked.to_dict("index").items()],
        "classes": [on_one_line(name) for name in labels.declared or labels.classes],
        "closed": bool(labels.declared),
        "commands": commands,
        "placeholder": _FILE,
    }
    # A browser may keep one store for all local pages, so the key must tell any two runs apart.
    key = xxhash.xxh3_64(json.dumps([task, str(Path(folder).absolute()), labels.answers]).encode())
    key.update(examples.embeddings()[0][:: len(examples.ids) // 100 + 1].numpy().tobytes())
    cards = [card(examples, row) for row in asked.index]
    return {"task": task | {"key": f"pyg_augprop {key.hexdigest()}"}, "cards": cards}


def _row(name: str, item: dict[str, Any]) -> dict[str, Any]:
    classes = {key: on_one_line(name_of(item[key]) or "") for key in ("given", "suggested")}
    return classes | {
        "id": name,
        "reason": item["reason"],
        "why": "; ".join(filter(None, [_WHY[item["reason"]], name_of(item["note"])])),
        "confidence": f"{item['confidence']:.0%}" if classes["suggested"] else "",
    }

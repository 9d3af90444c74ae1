"""An example as a page shows it: its id, with its picture or its text."""

import io
from typing import Any

from PIL import Image

from pyg_augprop.data.examples import Examples, Picture
from pyg_augprop.data.images import decode
from pyg_augprop.evaluation.page import data_url

_SIDE = 256  # Enough to read a package's print, at about 15 kB.


def card(examples: Examples, row: int) -> dict[str, Any]:
    image = None if examples.images is None else thumbnail(examples.images[row])
    return {"id": examples.ids[row], "image": image, "text": examples.excerpt(row)}


def thumbnail(picture: Picture) -> str | None:
    try:
        pixels, aspect = decode(picture, _SIDE)
    except OSError:  # The file may have gone since it was embedded.
        return None
    size = (round(_SIDE * min(1, aspect)) or 1, round(_SIDE / max(1, aspect)) or 1)
    out = io.BytesIO()
    Image.fromarray(pixels.permute(1, 2, 0).numpy()).resize(size).save(out, "JPEG")
    return data_url(out.getvalue(), "image/jpeg")

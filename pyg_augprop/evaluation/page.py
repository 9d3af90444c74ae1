"""Renders self-contained HTML pages."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2


def render(template: str, **values: Any) -> bytes:
    """Fills in a template. Every value is escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pyg_augprop.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(template).render(**values).encode(errors="backslashreplace")


def script(name: str) -> dict[str, str]:
    """Returns one of our scripts, and the hash by which a page lets it alone run."""
    source = (files("pyg_augprop.evaluation") / "templates" / name).read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    return {"source": source, "hash": f"sha256-{digest}"}


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"

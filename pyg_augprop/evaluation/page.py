"""Renders self-contained HTML pages."""

import base64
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


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"

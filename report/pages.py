"""The HTML templates. Every value is escaped, and a page may load nothing and run nothing."""

from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(page: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{page}.html").render(**values)

"""The HTML templates. Every value is escaped, and a page may load nothing and run nothing."""

import html
from collections.abc import Callable
from typing import Any

import jinja2

from ..errors import printable

DECLINED = "The documents do not say."

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(page: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{page}.html").render(**values)


class Displayed:
    """An explanation, as Python's prompt and a notebook show it."""

    text: Callable[..., str]
    page: Callable[..., str]

    def __repr__(self) -> str:
        return printable(self.text())

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles stay out of the notebook."""
        style = "width: 100%; height: 640px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.page())}"></iframe>'

"""Fill the HTML templates of this folder. Every text that goes into one is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from knnlab import __version__
from knnlab.errors import count
from knnlab.report.names import shorten
from knnlab.report.privacy import HIDDEN

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    optimized=False,  # folding constants takes longer than it saves in one rendering
)
_TEMPLATES.globals.update(shorten=shorten, count=count, version=__version__, HIDDEN=HIDDEN)


def fill(template: str, **values: Any) -> str:
    """A template that extends base.html needs a `name`, for the page's title."""
    return _TEMPLATES.get_template(template).render(values)

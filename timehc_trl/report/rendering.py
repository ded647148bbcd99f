"""HTML from templates, in which every value is escaped."""

from base64 import b64encode
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from timehc_trl.report.table import Number
from timehc_trl.store.terminal import printable


def render_page(template: str, script_name: str, **values: Any) -> str:
    """One self-contained page, whose policy lets no script run but its own and no file load."""
    script = (files(__package__) / "templates" / script_name).read_text(encoding="utf-8")
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    return render(template, script=Markup(script), script_hash=script_hash, version=version("timehc-trl"), **values)


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    environment.tests["figure"] = lambda cell: isinstance(cell, Number)
    return printable(environment.get_template(template).render(values))

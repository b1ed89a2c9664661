"""Rendering a template. Everything is escaped, and the page may fetch and run nothing."""

from typing import Any

import jinja2

from stream_rec.text import counted


def render(package: str, template: str, **values: Any) -> str:
    """Render a template that lies in `package`. It may extend `page.html`."""
    homes = dict.fromkeys([package, __package__])
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(home, "") for home in homes]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "count": "{:,}".format, "counted": counted}
    return environment.get_template(template).render(values)


def figure(value: float | None, form: str = ".3f") -> str:
    return "–" if value is None else format(value, form)

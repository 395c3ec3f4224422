"""Fills page templates. Whatever users wrote is escaped, and pictures are embedded."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from delaybench import __version__, files
from delaybench.pages.tables import number
from delaybench.pages.terms import TERMS
from delaybench.pages.words import named, plain, written

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = '<meta name="generator" content="delaybench'
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("delaybench.pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _linked(words: str) -> Markup:
    """With each name as a link to the element `kind:name`."""

    def link(kind: str, name: str) -> str:
        target = quote(f"{kind}:{name.lower() if kind == 'term' else name}", safe=":", errors="backslashreplace")
        return f'<a class="{escape(kind)}" href="#{target}">{escape(name)}</a>'

    return Markup(written(words, lambda text: str(escape(text)), link))


_TEMPLATES.filters |= {"number": number, "linked": _linked, "named": named, "plain": plain}
_TEMPLATES.globals["terms"] = TERMS
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False, "sort_keys": True}


def data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def figure_url(figure: "Figure") -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return data_url("image/png", buffer.getvalue())


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render({"version": __version__} | values)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render `templates/<template>`. Replaces an earlier page of ours, and no other file."""
    files.require_ours(path, MARK, "page")
    files.write_text(path, render(template, **values))

"""Fills page templates. Whatever users wrote is escaped, and pictures are embedded."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from delaybench import __version__, files
from delaybench.analysis.pages.tables import number, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = '<meta name="generator" content="delaybench'
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("delaybench.analysis.pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": number, "percent": percent}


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

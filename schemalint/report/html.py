"""Writes a document as `report.html`: one file that needs no network."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from schemalint import __version__
from schemalint.compare.result import EvalResult, OptimizeResult
from schemalint.report import plots
from schemalint.report.document import Medium, spans, visible
from schemalint.report.output import document_of
from schemalint.report.page_data import page_data
from schemalint.report.text import diff_lines, printable


def render_html(result: OptimizeResult | EvalResult, run_dir: Path = Path("RUN_DIR")) -> str:
    document, script = document_of(result, run_dir), _asset("items.js")
    environment = Environment(
        loader=PackageLoader("schemalint.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters.update(
        kind=lambda block: type(block).__name__,
        spans=lambda line: spans(line, Medium.PAGE),
        visible=lambda blocks: visible(blocks, Medium.PAGE),
        diff_lines=diff_lines,
    )
    return environment.get_template("page.html").render(
        document=document,
        data=page_data(document),
        plots=plots,
        version=__version__,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files("schemalint.report").joinpath("templates", name).read_text(encoding="utf-8")

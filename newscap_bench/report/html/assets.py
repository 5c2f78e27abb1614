"""What pages that stand alone are made with: templates, stylesheets, scripts and their policy."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from newscap_bench.system.progress import printable


def templates() -> Environment:
    """Whatever they are given is shown as text, unless it is Markup."""
    environment = Environment(
        loader=PackageLoader("newscap_bench.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping leaves control characters, and those that reverse the text after them.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    # `tojson` writes "<" as an escape, so no caption can end the <script> that holds the data.
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "ensure_ascii": False,
        "allow_nan": False,
    }
    return environment


def own_assets(style: str, script: str) -> dict[str, str]:
    """A template's `style` and `script`, and the `policy` that allows nothing else."""
    policy = content_security_policy(style, script)
    return {"style": Markup(style), "script": Markup(script), "policy": policy}


def static_text(*names: str) -> str:
    """Files of the `static` folder, one after another."""
    folder = files("newscap_bench.report.html") / "static"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def content_security_policy(style: str, script: str) -> str:
    """Allows embedded pictures, and a <style> and a <script> that hold exactly these texts.

    So the page can fetch nothing, and `style` and `onclick` attributes have no effect.
    """
    return (
        f"default-src 'none'; img-src data:; style-src '{_hash(style)}'; "
        f"script-src '{_hash(script)}'; base-uri 'none'; form-action 'none'"
    )


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

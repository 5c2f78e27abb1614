"""Stylesheets and scripts for pages that stand alone, and the policy that allows only those."""

import base64
import hashlib
from importlib.resources import files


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

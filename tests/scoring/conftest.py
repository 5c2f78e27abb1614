import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, or a list as JSON lines."""

    def write_file(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file

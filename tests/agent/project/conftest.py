import json

import pytest

from app.agent.project import load
from app.protocol.options import Options


@pytest.fixture
def project(context, workspace):
    """Writes files (text, bytes or JSON) into the workspace and loads them."""

    def project(files, hidden=lambda path: False, **options):
        for name, content in files.items():
            path = workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content) if isinstance(content, dict) else content
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        given = Options.model_validate({"setting_sources": ["project"], **options})
        return load(given, context.places, str(workspace / options.get("cwd", "")), hidden)

    return project

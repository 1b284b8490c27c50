import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "source",
    [
        "def test_a(): pytest.skip()",
        "@pytest.mark.skipif(True, reason='')\ndef test_a(): ...",
        "pytest.importorskip('no_such_module')",
    ],
)
@pytest.mark.slow
def test_skip_fails_only_in_ci(tmp_path, source):
    (tmp_path / "test_a.py").write_text(f"import pytest\n{source}\ndef test_b(): ...")
    environment = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "fail_on_skip"]
    local, ci = (
        subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment | {"CI": value}, capture_output=True
        )
        for value in ("", "true")
    )
    assert b"1 skipped" in local.stdout
    assert b"No test may skip in CI" in ci.stdout
    assert ci.returncode != 0

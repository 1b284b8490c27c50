"""Core, video and the command line. Run by `nox -s wheels`."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

assert not any(map(find_spec, ("torch_geometric", "slr_tracker", "fastapi")))


def run_slr(*arguments):
    command = [Path(sys.executable).with_name("slr"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


result = run_slr("train", "--plugin", "video", "--epochs", "2", "--set", "input.size=32")
assert "Saved to runs" in result.stdout, result
clip = next(Path("cache").rglob("*.mp4"))
result = run_slr("predict", clip, "--model", "runs/video")
assert result.stdout.startswith(str(clip)), result
assert "packages/slr-asl100" in run_slr("predict", clip).stderr
assert "slr-cli[serve]" in run_slr("serve").stderr

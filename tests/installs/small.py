"""The small install, which has no torch. Run by `nox -s wheels`."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np

import slr_core
from slr_core.plugin_tools import write_video

MAX_INSTALL_BYTES = 450e6


def run_slr(*arguments):
    command = [Path(sys.executable).with_name("slr"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def read_frames(path):
    with av.open(path) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


assert not any(map(find_spec, ("torch", "slr_pose", "onnx", "mediapipe")))
files = (path for path in Path(sys.prefix).rglob("*") if path.is_file() and not path.is_symlink())
install_bytes = sum(path.stat().st_size for path in files)
print(f"The small install has {install_bytes / 1e6:.0f} MB.")  # noqa: T201
assert install_bytes < MAX_INSTALL_BYTES

assert (result := run_slr("doctor")).returncode == 0, result
for arguments in (["train", "--plugin", "pose"], ["export", "asl100", "--out", "a.onnx"]):
    result = run_slr(*arguments)
    assert result.returncode == 1, result
    assert "packages/slr-pose" in result.stderr, result
    assert "Traceback" not in result.stderr, result

if "SLR_TEST_DATA" not in os.environ and "CI" not in os.environ:
    sys.exit()
labels_by_name = {"69241": "book", "69302": "drink", "69345": "go"}
directory = Path(os.environ["SLR_TEST_DATA"], "wlasl100-videos/videos")
paths, labels = [directory / f"{name}.mp4" for name in labels_by_name], [*labels_by_name.values()]

predictions = json.loads(run_slr("predict", *paths, "--json").stdout)
assert [prediction["signs"][0]["label"] for prediction in predictions] == labels, predictions

frames = np.concatenate([read_frames(path) for path in paths])
write_video(Path("three.mp4"), frames)
spots = json.loads(run_slr("spot", "three.mp4", "--json").stdout)
assert [spot["label"] for spot in spots] == labels, spots

spots = []
with slr_core.Live("asl100") as live:
    for index in range(0, len(frames), 2):
        spots += live.see(index / 25, frames[index])[1]
    spots += live.finish()
assert [spot.label for spot in spots if not spot.unsure] == labels, spots

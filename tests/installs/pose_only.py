"""Core, pose and the ready-made models, with no extra. Run by `nox -s wheels`."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

import slr_core
from slr_core.plugin_tools import write_video

assert not any(map(find_spec, ("slr_tracker", "typer", "timm")))

run = slr_core.train(None, slr_core.Recipe.resolve("pose", overrides={"train.epochs": 10}))
scores = slr_core.evaluate(run.folder, run.data)
assert scores.top(1) > 0.8
slr_core.write_report(run.recognizer, scores, "report.html")

for name in ("asl100", "asl2000"):
    assert slr_core.Recognizer.load(name).predict(next(run.data.rglob("*.npz"))).label

write_video(Path("wall.mp4"), np.zeros((8, 96, 96, 3), np.uint8))
try:
    result = run.recognizer.predict("wall.mp4")
except slr_core.PluginError as error:
    result = error
assert "pip install ./packages/slr-tracker" in str(result), result
assert (run.folder / "graphs.safetensors").exists()

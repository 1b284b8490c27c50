"""Core, with no extra, no plugin and no torch. Run by `nox -s wheels`."""

from importlib.util import find_spec

import slr_core

assert not any(map(find_spec, ("torch", "slr_keypoints", "typer", "onnx", "huggingface_hub")))

errors = {}
for name in slr_core.__all__:
    try:
        getattr(slr_core, name)
    except slr_core.PluginError as error:
        errors[name] = str(error)
assert {"train", "export"} <= errors.keys()
assert errors.keys().isdisjoint({"Recognizer", "Live", "evaluate", "spot", "find", "prepare"})
assert all("./packages/slr-pose" in message for message in errors.values()), errors
assert [check for check in slr_core.diagnose() if not check.ok] == []

try:
    result = slr_core.Recognizer.load("hf://a/b")
except slr_core.PluginError as error:
    result = error
assert 'pip install "./packages/slr-core[hub]"' in str(result), result

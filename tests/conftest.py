import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

import slr_core
from helpers import QUICK_POSE_OVERRIDES, QUICK_VIDEO_OVERRIDES
from slr_core.torch_backend import graph_export as graph_export_module
from slr_core.torch_backend.graph_export import export_graphs
from slr_keypoints import demo as pose_demo
from slr_video.readers import demo as video_demo

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # one core per xdist worker
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# A test that uses one of these is slow, since the first such test pays for its set-up.
SLOW_FIXTURES = {"video_run", "exported", "graph_export", "real_data", "project", "browser", "bars"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _isolate_user_directories(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLR_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _skip_graph_export():
    """Exporting takes seconds for each model, so only tests that use `graph_export` do it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graph_export_module, "export_graphs", lambda *_: {})
        yield


@pytest.fixture
def graph_export(monkeypatch):
    monkeypatch.setattr(graph_export_module, "export_graphs", export_graphs)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SLR_CACHE", str(tmp_path / "cache"))
    return slr_core.Cache()


@pytest.fixture(scope="session")
def real_data():
    directory = Path(os.environ.get("SLR_TEST_DATA", "no such directory"))
    if not directory.is_dir():
        pytest.skip("SLR_TEST_DATA does not name a directory")
    return directory


@pytest.fixture(scope="session")
def pose_data(tmp_path_factory):
    pose_demo.write_demo(directory := tmp_path_factory.mktemp("pose-data"))
    return directory


@pytest.fixture(scope="session")
def video_data(tmp_path_factory):
    video_demo.write_demo(directory := tmp_path_factory.mktemp("video-data"))
    return directory


@pytest.fixture(scope="session")
def pose_run(pose_data, tmp_path_factory, _isolate_user_directories):
    recipe = slr_core.Recipe.resolve("pose", overrides={**QUICK_POSE_OVERRIDES, "train.epochs": 20})
    return slr_core.train(pose_data, recipe, out=tmp_path_factory.mktemp("pose-run"), device="cpu")


@pytest.fixture(scope="module")  # a test that accesses its networks moves it to torch
def asl100():
    return slr_core.Recognizer.load("asl100")


@pytest.fixture(scope="session")
def video_run(video_data, tmp_path_factory, _isolate_user_directories):
    recipe = slr_core.Recipe.resolve("video", overrides=QUICK_VIDEO_OVERRIDES)
    return slr_core.train(
        video_data, recipe, out=tmp_path_factory.mktemp("video-run"), device="cpu"
    )

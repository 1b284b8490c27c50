"""These tests also run where only slr-tracker, av and pytest are installed."""

import os
from pathlib import Path

import av
import numpy as np
import pytest

from slr_tracker import Tracker


@pytest.fixture(scope="session")
def get_data_path():
    def get_path(name):
        path = Path(os.environ.get("SLR_TEST_DATA", "no such directory"), name)
        if not path.exists():
            pytest.skip("SLR_TEST_DATA does not name a directory")
        return path

    return get_path


@pytest.fixture(scope="session")
def decode_video(get_data_path):
    def decode_frames(name, indices, **size):
        with av.open(get_data_path(name)) as container:
            decoded = enumerate(container.decode(video=0))
            return np.stack(
                [
                    frame.to_ndarray(format="rgb24", **size)
                    for index, frame in decoded
                    if index in indices
                ]
            )

    return decode_frames


@pytest.fixture(scope="session")
def tracker():
    return Tracker()

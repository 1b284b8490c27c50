"""Compare slr's speed with that of baselines, on the same cores in one run.

    python benchmarks/speed.py [BENCHMARK...]

Needs examples/slr-baselines installed, and SLR_TEST_DATA.
"""

import os
import sys
import tempfile
from pathlib import Path

import network_speed
import serving_speed
import speed_of_reading

BENCHMARKS = {
    "pose_training": network_speed.measure_pose_training,
    "pose_prediction": network_speed.measure_pose_prediction,
    "video_network": network_speed.measure_video_network,
    "hands": network_speed.measure_hands_preset,
    "start_up": network_speed.measure_start_up,
    "keyframes": speed_of_reading.measure_keyframes,
    "extraction": speed_of_reading.measure_extraction,
    "extraction_accuracy": speed_of_reading.measure_extraction_accuracy,
    "extraction_scaling": speed_of_reading.measure_extraction_scaling,
    "spot_in_video": serving_speed.measure_video_spotting,
    "serve": serving_speed.measure_server,
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(BENCHMARKS)
    if not set(names) <= set(BENCHMARKS):
        raise SystemExit(f"Choose from: {' '.join(BENCHMARKS)}")
    with tempfile.TemporaryDirectory() as work_directory:
        os.environ["SLR_CACHE"] = work_directory
        for name in names:
            BENCHMARKS[name](Path(work_directory))

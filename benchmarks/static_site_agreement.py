"""Compare slr's predictions with those of exported `asl100` on onnxruntime-web and the site."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import slr_core
from measure import get_data_directory, load_wlasl100_keypoints
from slr_core import Clip, Recognizer
from slr_core.utils.results import unwrap_result

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import static_site


def compare_keypoints(model: Recognizer, project: Path, clips: list[Clip]) -> None:
    outputs = static_site.run_under_node(project, [(np.load(clip.path), 1) for clip in clips])
    actual = np.array([output["probabilities"] for output in outputs])
    expected = np.stack([*map(unwrap_result, model.probabilities([clip.path for clip in clips]))])
    targets = [model.labels.index(clip.label) for clip in clips]
    print(
        f"Of {len(clips)} keypoint files, onnxruntime-web agrees with slr on "
        f"{(actual.argmax(1) == expected.argmax(1)).sum()}, and is correct on "
        f"{(actual.argmax(1) == targets).sum()}. "
        f"No probability differs by more than {np.abs(actual - expected).max():.1g}.",
        flush=True,
    )


def compare_videos(model: Recognizer, project: Path, clips: list[Clip]) -> None:
    paths = [get_data_directory() / f"wlasl100-videos/videos/{clip.id}.mp4" for clip in clips]
    predictions = model.predict(paths)
    rows, latencies = [], []
    with (
        static_site.serve_directory(project / "dist") as (url, _),
        static_site.launch_phone_browser() as context,
    ):
        page = static_site.SitePage(context, url)
        for clip, path, prediction in zip(clips, paths, predictions, strict=True):
            start = time.perf_counter()
            message = page.upload_file(path)
            latencies.append(time.perf_counter() - start)
            rows.append((clip.label, prediction.label, next(iter(page.read_signs()), message)))
            print(
                f"{path.name}, {clip.label}. slr: {prediction.label} at "
                f"{prediction.probability:.2f}. The site: {rows[-1][-1]}.",
                flush=True,
            )
        external_requests = page.list_external_requests(url)
    target_labels, slr_labels, site_labels = np.array(rows).T
    print(
        f"Of {len(clips)} videos, the site agrees with slr on {(site_labels == slr_labels).sum()}. "
        f"It is correct on {(site_labels == target_labels).sum()}, "
        f"and slr on {(slr_labels == target_labels).sum()}. "
        f"A video takes {statistics.median(latencies):.1f} s. "
        f"Requests to other hosts: {external_requests}"
    )


if __name__ == "__main__":
    asl100 = Recognizer.load("asl100")
    test_clips = [clip for clip in load_wlasl100_keypoints().clips if clip.split == "test"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        project = static_site.install_site(Path(temporary_directory, "web"))
        slr_core.export(asl100, project / "asl100.onnx")
        static_site.build_site(project, "asl100.onnx").check_returncode()
        compare_keypoints(asl100, project, test_clips[::2])
        compare_videos(asl100, project, test_clips[::13])

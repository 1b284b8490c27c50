"""Measure the top-10 hit rate of `find` on glosses of continuous German Sign Language.

    python benchmarks/search.py [--model MODEL] [--test]

Each annotated gloss that occurs at least twice in the other two signers' recordings is a query. A
hit is a top-10 match whose midpoint lies in such an occurrence. Settings were tuned on one signer's
queries, and --test uses the other two's. The baseline is dynamic time warping (DTW) on keypoints.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import slr_core
from measure import get_data_directory
from slr_core import Clip, Match, Recognizer
from slr_core.datasets.discovery import load_dataset
from slr_keypoints.skeleton import HAND_SLICE, SHOULDERS, WRISTS
from slr_pose import JOINTS, Keypoints

TIERS, TUNING_SIGNER, FPS = ("Lexem_Gebärde_?_A",), "ber-36", 25
MATCH_COUNT = 10


def load_glosses() -> tuple[Clip, ...]:
    source = slr_core.DataSource(get_data_directory() / "dgs-continuous", tiers=TIERS)
    return load_dataset(source, lambda path: path.suffix == ".npz").clips


def extract_features(path: Path) -> np.ndarray:
    """Return (frames, features): neck-relative wrists, and root-relative hand joints."""
    keypoints = Keypoints.from_arrays(np.load(path))
    points = keypoints.select(JOINTS)[..., :2] * (keypoints.aspect, 1)
    left, right = np.nanmedian(points[:, SHOULDERS], 0)
    points = (points - (left + right) / 2) / np.linalg.norm(left - right)
    hands = points[:, HAND_SLICE].reshape(len(points), 2, -1, 2)
    handshapes = np.nan_to_num(hands - hands[:, :, :1]).reshape(len(points), -1)
    wrists = np.nan_to_num(points[:, WRISTS], nan=99).reshape(len(points), -1)
    return np.concatenate([wrists, handshapes], 1).astype(np.float32)


def get_span(clip: Clip) -> tuple[float, float]:
    """Return the start and end of an annotated `clip`, in seconds."""
    assert clip.start is not None
    assert clip.end is not None
    return clip.start, clip.end


def search_with_dtw(
    query: Clip, recordings: dict[Path, np.ndarray], paths: list[Path]
) -> list[Match]:
    """Return the top matches by subsequence DTW, with steps of 0, 1 or 2 frames per query frame."""
    query_start, query_end = get_span(query)
    query_frames = recordings[query.path][round(query_start * FPS) : round(query_end * FPS) + 1]
    matches = []
    for path in paths:
        frames = recordings[path]
        squared_distances = (
            (query_frames**2).sum(1)[:, None] + (frames**2).sum(1) - 2 * query_frames @ frames.T
        )
        first_row, *other_rows = np.sqrt(squared_distances.clip(0))
        costs, starts = first_row, np.arange(len(frames))
        for row in other_rows:
            step_costs = np.stack(
                [np.pad(costs, (step, 0), constant_values=np.inf)[: len(row)] for step in range(3)]
            )
            costs, starts = (
                step_costs.min(0) + row,
                starts[np.arange(len(row)) - step_costs.argmin(0)],
            )
        for _ in range(MATCH_COUNT):
            end = int(costs.argmin())
            matches.append(Match(str(path), starts[end] / FPS, (end + 1) / FPS, -costs[end]))
            suppression_radius = max(len(query_frames), 8)
            costs[max(0, end - suppression_radius) : end + suppression_radius] = np.inf
    return sorted(matches, key=lambda match: -match.score)[:MATCH_COUNT]


def is_hit(matches: list[Match], occurrences: list[Clip]) -> bool:
    return any(
        match.recording == str(clip.path) and start <= (match.start + match.end) / 2 <= end
        for match in matches
        for clip in occurrences
        for start, end in [get_span(clip)]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--model", default=slr_core.default_base())
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    model, clips = Recognizer.load(arguments.model), load_glosses()
    recordings = {path: extract_features(path) for path in {clip.path for clip in clips}}
    counts: Counter[str] = Counter()
    for query in (clip for clip in clips if (clip.signer != TUNING_SIGNER) == arguments.test):
        other_signer_clips = [clip for clip in clips if clip.signer != query.signer]
        if (
            len(occurrences := [clip for clip in other_signer_clips if clip.label == query.label])
            < 2
        ):
            continue
        paths = sorted({clip.path for clip in other_signer_clips})
        counts["queries"] += 1
        counts["find"] += is_hit(slr_core.find(query, paths, model), occurrences)
        counts["warping"] += is_hit(search_with_dtw(query, recordings, paths), occurrences)
    print(
        f"Of {counts['queries']} queries, "
        f"find has a hit for {counts['find'] / counts['queries']:.1%} "
        f"and dynamic time warping for {counts['warping'] / counts['queries']:.1%}."
    )

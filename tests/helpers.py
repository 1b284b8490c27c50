import contextlib
import io
import os
import sys
from dataclasses import dataclass
from fractions import Fraction
from unittest import mock

import av
import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import slr_core
from slr_cli.app import main
from slr_core.datasets.discovery import load_dataset
from slr_keypoints import demo

QUICK_POSE_OVERRIDES = {"model.width": 32, "model.layers": 1, "train.epochs": 4}
QUICK_VIDEO_OVERRIDES = {
    "input.hands": "off",
    "input.size": 32,
    "input.frames": 8,
    "model.widths": (16, 32),
    "model.tcn_width": 32,
    "train.epochs": 30,
}


def make_quick_pose_recipe(**overrides):
    dotted_overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return slr_core.Recipe.resolve("pose", overrides={**QUICK_POSE_OVERRIDES, **dotted_overrides})


def generate_take(path="wave", shape="flat", seed=1):
    """Generate the keypoints of one sign. The demo data set has every handshape but `horns`."""
    with mock.patch.dict(demo.HANDSHAPES, horns=(1, 0, 1, 1, 0)):
        return demo.generate_clip(path, shape, np.random.default_rng(seed))


def write_takes(directory, signs, seeds=(1,)):
    """Write one take per seed for `signs`, which maps each label to (movement path, handshape)."""
    for name, sign in signs.items():
        for seed in seeds:
            generate_take(*sign, seed=seed).save(directory / name / f"{seed}.npz")
    return directory


def predict_probabilities(recognizer, clip):
    signs = recognizer.predict(clip, top=len(recognizer.labels)).signs
    return np.array([sign.probability for sign in sorted(signs, key=lambda sign: sign.label)])


def create_distinct_files(root, *names):
    """Create files with distinct content, for tests that only list clips."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(name.encode())


def list_dataset(path, **source_options):
    suffixes = (".mp4", ".mov", ".npy", ".parquet")
    return load_dataset(
        slr_core.DataSource(path, **source_options), lambda file: file.suffix.lower() in suffixes
    )


def have_same_weights(first_directory, second_directory):
    states = [
        slr_core.Recognizer.load(directory).members[0].network.state_dict()
        for directory in (first_directory, second_directory)
    ]
    return all(torch.equal(states[0][name], states[1][name]) for name in states[0])


class NoteRecorder(slr_core.Progress):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += text + "\n"


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str


def run_slr(*arguments):
    """Run the `slr` command in this process. An uncaught exception fails the test."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["slr", *map(str, arguments)]),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
        pytest.raises(SystemExit) as exit_info,
    ):
        main()
    return CommandResult(exit_info.value.code, stdout.getvalue(), stderr.getvalue())


def corrupt_bytes(content):
    """Return a Hypothesis strategy of `content` truncated, or with a few byte ranges replaced."""

    def apply_edits(edits):
        result = bytearray(content)
        for offset, removed_count, replacement in edits:
            result[offset : offset + removed_count] = replacement
        return bytes(result)

    offsets = st.integers(0, len(content) - 1) | st.integers(0, min(200, len(content) - 1))
    replacements = st.binary(max_size=4) | st.sampled_from(
        [b"9" * 12, b"-", b'"', b"\n", b"null", b"[", b","]
    )
    edits = st.lists(st.tuples(offsets, st.integers(0, 4), replacements), min_size=1, max_size=4)
    return edits.map(apply_edits) | offsets.map(lambda offset: content[:offset])


def encode_video(
    path,
    frames,
    codec="libx264",
    pixel_format="yuv420p",
    times=None,
    turn=0,
    squeeze=1,
    **options,
):
    """Encode upright RGB `frames`, optionally rotated, anamorphic or index irregular `times`."""
    with av.open(str(path), "w", options=options) as container:
        quality = {"b": "4M"} if codec in ("mpeg4", "libvpx") else {"crf": "12"}
        stream = container.add_stream(codec, 25, {**quality, "x265-params": "log-level=none"})
        stream.codec_context.pix_fmt = pixel_format
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, image in enumerate(frames):
            stored_image = np.ascontiguousarray(np.rot90(image, -turn // 90))
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = (
                    stored_image.shape[0],
                    stored_image.shape[1] // squeeze,
                )
                stream.codec_context.sample_aspect_ratio = Fraction(squeeze)
                if turn:
                    stream.set_display_rotation(turn)
            frame = av.VideoFrame.from_ndarray(stored_image, format="rgb24")
            if times is not None:
                frame.pts, frame.time_base = round(1000 * times[index]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    # Under root, SVT-AV1 leaves its caller with real-time priority. Every later thread would
    # inherit it, and spin-waiting threads would starve the threads that they wait for.
    if codec == "libsvtav1" and sys.platform == "linux":
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return path


VIDEO_ENCODINGS = {
    "phone-90.mov": {"turn": 90},
    "phone-180.MOV": {"turn": 180},
    "phone-270.mp4": {"turn": 270},
    "browser.webm": {"codec": "libvpx", "live": "1"},
    "hevc.mp4": {"codec": "libx265"},
    "av1.mp4": {"codec": "libsvtav1"},
    "ten-bit.mp4": {"pixel_format": "yuv420p10le"},
    "anamorphic.mp4": {"squeeze": 2},
    "animation.gif": {"codec": "gif", "pixel_format": "rgb8"},
    "xvid.avi": {"codec": "mpeg4"},
    "h264.avi": {},
    "fragmented.mp4": {"movflags": "frag_keyframe+empty_moov"},
}

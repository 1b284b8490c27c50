"""The readers that use slr-tracker, and the choice of a reader by `input.hands`."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slr_core import Clip, ClipError, DataError, Progress
from slr_core.plugin_tools import Arrays, option
from slr_video import arms
from slr_video.options import VideoOptions
from slr_video.readers.frames import PREVIEW_SIZE, KeyframeReader, KeyframeSelection, VideoReader
from slr_video.readers.hand_crops import CROP_SIDE, HandCrops, measure_shoulder_width

MIN_DETECTION_RATE = 0.75  # of the training keyframes, for a network to learn to find hands


def build_video_reader(options: VideoOptions) -> VideoReader:
    """Build the reader for `options.hands`. Until auto is resolved, it reads as for "off"."""
    if options.hands == "tracked":
        return CropReader(options)
    return KeyframeReader(options) if options.hands == "off" else DetectorReader(options)


class AuxiliaryTargetReader(KeyframeReader):
    """A reader of `hints`: (keyframes, 2, 8 + 21, xyz) arm and hand points, NaN if missing.

    Coordinates run from -1 to 1 across the square that `KeyframeReader` crops.
    """

    @property
    def cache_key(self) -> str:
        options = self.options
        key_parts = options.hands, options.margin, options.crop, arms.get_tracker_revision()
        return self._make_cache_key("hand hints", *key_parts)

    def build_arrays(self, selection: KeyframeSelection) -> Arrays:
        selection, signer = _track_signer(selection, self.options, hands=True)
        x, y, side = selection.square
        points = arms.group_points_by_side(signer.points, selection.pictures[0])
        return {"hints": arms.normalize_points(points, x, y, side / 2)}


class DetectorReader(KeyframeReader):
    """A reader of uncropped keyframes, with auxiliary targets that train an `ArmDetector`."""

    def hint_reader(self) -> AuxiliaryTargetReader | None:
        can_train_detector = self.options.channels == "motion" and arms.has_tracker()
        if not (can_train_detector or self.options.hands):
            return None
        return AuxiliaryTargetReader(self.options.model_copy(update={"hands": "learned"}))

    def settle(self, hints: Iterable[NDArray[Any]], progress: Progress) -> dict[str, Any]:
        """Resolve `hands`: "learned" if `hints` reach `MIN_DETECTION_RATE`, otherwise "off"."""
        detection_rates = [np.isfinite(points[:, 0, arms.SHOULDER, 0]).mean() for points in hints]
        if self.options.hands == "learned":
            if detection_rates and not any(detection_rates):
                raise DataError(
                    "slr-tracker finds nobody in the training clips, so it cannot teach a network "
                    f"where the hands are. Train a new model with {option('input.hands', 'off')}."
                )
            return {}
        if detection_rates and np.mean(detection_rates) >= MIN_DETECTION_RATE:
            progress.note(
                f"slr-tracker finds the signers, so {option('preset', 'hands')} should be more "
                "accurate. Its models need the tracker to predict; this one will not."
            )
            return {"hands": "learned"}
        if detection_rates:
            progress.note("Too few clips show a person, so the network takes whole frames.")
        elif not arms.has_tracker():
            progress.note(
                "On clips of people, video models are much more accurate with the 'hands' extra "
                f"of slr-video, above all with {option('preset', 'hands')}."
            )
        return {"hands": "off"}


class CropReader(VideoReader):
    """A reader that returns the `crops` and `arms` arrays of `HandCrops`."""

    @property
    def cache_key(self) -> str:
        return self._make_cache_key(
            "hand crops", self.options.stored_size, arms.get_tracker_revision()
        )

    def build_arrays(self, selection: KeyframeSelection) -> Arrays:
        selection, signer = _track_signer(selection, self.options, hands=False)
        points, pictures = signer.points, selection.pictures[selection.chosen]
        pixels = CROP_SIDE * measure_shoulder_width(arms.group_points_by_side(points, pictures[0]))
        side = max(pictures.shape[1:3])
        # A small signer's hands would be upscaled, so they are decoded again at a larger size.
        if side < (required_side := min(selection.full_side, side * self.options.size / pixels)):
            pictures = selection.decode_frames(selection.chosen, math.ceil(required_side))
        return vars(HandCrops.cut(pictures, points, self.options.stored_size)) | signer.to_arrays()

    def hint_reader(self) -> AuxiliaryTargetReader:
        return AuxiliaryTargetReader(self.options)

    def adopt(self, clip: object) -> Arrays:
        if not isinstance(clip, HandCrops):
            return super().adopt(clip)
        count, side = self.options.keyframes, self.options.stored_size
        shapes = (count, 2, side, side, 3), (count, 2, len(arms.ARM), 2)
        is_valid = clip.crops.dtype == np.uint8 and np.isfinite(clip.arms).all()
        if not (is_valid and (clip.crops.shape, clip.arms.shape) == shapes):
            raise ClipError(
                f"this model takes uint8 crops of {shapes[0]}, and finite arms of {shapes[1]}."
            )
        return {"crops": clip.crops, "arms": clip.arms.astype(np.float32)}

    def caution(self, arrays: Arrays) -> str | None:
        return super().caution(arrays) if "curve" in arrays else None

    def animate(self, clip: Clip, arrays: Arrays) -> list[Image.Image]:
        """Return one image per keyframe of `arrays["crops"]`: right hand, then left hand."""
        return [
            Image.fromarray(np.hstack([right, left[:, ::-1]])).resize(
                (2 * PREVIEW_SIZE, PREVIEW_SIZE)
            )
            for left, right in arrays["crops"]
        ]


def _track_signer(
    selection: KeyframeSelection, options: VideoOptions, *, hands: bool
) -> tuple[KeyframeSelection, arms.TrackedSigner]:
    """Track the keyframes, and return `selection` in the orientation of the points.

    Targets for whole frames are not rotated, since `KeyframeReader` does not rotate those frames.
    """
    is_tracked = options.hands == "tracked"
    signer = arms.track_signer(
        selection.pictures[selection.chosen],
        selection.chosen / selection.fps,
        options.person if is_tracked else None,  # whole frames are already cropped to the person
        hands=hands,
        rotate=is_tracked,
    )
    return selection.rotate(signer.turns), signer

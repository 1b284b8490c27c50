"""The hook that registers the pose modality."""

from collections.abc import Iterator

from slr_core import ModalitySpec, hookimpl
from slr_keypoints.options import PoseOptions


@hookimpl
def slr_modalities() -> Iterator[ModalitySpec]:
    yield ModalitySpec(
        "pose",
        PoseOptions,
        reader="slr_keypoints.reader:PoseReader",
        transforms="slr_pose.transforms.sequence:build_pose_transforms",
    )

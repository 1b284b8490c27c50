"""Re-exports from slr-keypoints."""

from slr_keypoints import JOINTS, Keypoints, PoseOptions

__all__ = ["JOINTS", "Keypoints", "PoseOptions"]

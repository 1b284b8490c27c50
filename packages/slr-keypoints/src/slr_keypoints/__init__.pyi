from .options import PoseOptions as PoseOptions
from .sequence import Keypoints as Keypoints
from .skeleton import JOINTS as JOINTS

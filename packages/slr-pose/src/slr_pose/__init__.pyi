from .keypoints import JOINTS as JOINTS
from .keypoints import Keypoints as Keypoints
from .keypoints import PoseOptions as PoseOptions
from .models.gcn_bert import GcnBert as GcnBert
from .options import GcnBertOptions as GcnBertOptions
from .transforms.sequence import WholeSign as WholeSign

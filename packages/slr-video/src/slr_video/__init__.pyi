from .models.skresnet_tcn import SkResNetTcn as SkResNetTcn
from .options import SkResNetTcnOptions as SkResNetTcnOptions
from .options import VideoOptions as VideoOptions
from .readers.frames import Frames as Frames
from .readers.hand_crops import HandCrops as HandCrops

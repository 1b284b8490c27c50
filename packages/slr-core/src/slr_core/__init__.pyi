# Using slr
from .data.audit import Audit as Audit
from .data.audit import inspect as inspect
from .data.cache import Cache as Cache

# Writing a plugin
from .data.clips import Clip as Clip
from .data.clips import Dataset as Dataset
from .data.clips import length_caution as length_caution
from .data.folder import DataSource as DataSource
from .data.folder import Folder as Folder
from .data.modality import Arrays as Arrays
from .data.modality import Reader as Reader
from .data.modality import Transforms as Transforms
from .data.modality import contact_sheet as contact_sheet
from .data.modality import is_video as is_video
from .data.preparing import Preparation as Preparation
from .data.preparing import prepare as prepare
from .data.preparing import show as show
from .data.splits import SplitBy as SplitBy
from .data.video import Picture as Picture
from .data.video import Video as Video
from .data.video import frame_step as frame_step
from .data.video import write_video as write_video

# Errors
from .errors import ClipError as ClipError
from .errors import DataError as DataError
from .errors import ModelError as ModelError
from .errors import NoSignError as NoSignError
from .errors import OptionError as OptionError
from .errors import PluginError as PluginError
from .errors import SlrError as SlrError
from .errors import TrainingError as TrainingError
from .errors import missing_extra as missing_extra
from .evaluation.evaluating import evaluate as evaluate
from .evaluation.report import write_report as write_report
from .evaluation.scores import Scores as Scores
from .files import replacing as replacing
from .plugins.hooks import hookimpl as hookimpl
from .plugins.options import InputOptions as InputOptions
from .plugins.options import Options as Options
from .plugins.options import TrainOptions as TrainOptions
from .plugins.recipe import Recipe as Recipe
from .plugins.recipe import parse_assignments as parse_assignments
from .plugins.registry import list_plugins as list_plugins
from .plugins.specs import ArchitectureSpec as ArchitectureSpec
from .plugins.specs import LayoutSpec as LayoutSpec
from .plugins.specs import ModalitySpec as ModalitySpec
from .plugins.specs import ModelSpec as ModelSpec
from .progress import Progress as Progress
from .progress import first_few as first_few
from .recognition.recognizer import Prediction as Prediction
from .recognition.recognizer import Recognizer as Recognizer
from .recognition.recognizer import Sign as Sign
from .training.optimizers import Ranger as Ranger
from .training.run import Run as Run
from .training.run import train as train

"""Utilities for modalities and front ends, in addition to the public names of `slr_core`.

Nothing here imports torch. docs/plugins.md describes each name.
"""

from slr_core.clips.chunks import nearest_rows
from slr_core.clips.fingerprints import fingerprint
from slr_core.clips.invariant_fingerprints import (
    fingerprint_point_sets,
    fingerprint_self_similarity,
    smooth_frames,
)
from slr_core.clips.memory_cache import Memo, file_key
from slr_core.clips.person_selection import (
    PersonPosition,
    Selection,
    describe_ambiguity,
    describe_selection,
    select_person,
)
from slr_core.errors import missing_extra, option, parsing, respell
from slr_core.media.clip import length_caution
from slr_core.media.identity import Identity
from slr_core.media.video import Picture, Video, frame_step, is_video, write_video
from slr_core.plugins.capabilities import (
    AnimationReader,
    AnonymousDrawingReader,
    ChunkWatcher,
    DemoReader,
    ExportableTransforms,
    FrameWiseReader,
    RecordingReader,
    StreamingReader,
)
from slr_core.plugins.frame_wise import Arrays, FrameWise
from slr_core.plugins.reader import AuxiliaryTargetReader, GraphReader, contact_sheet
from slr_core.plugins.transforms import GraphTransforms
from slr_core.plugins.watcher import Line
from slr_core.progress import by_reason, first_few, quantity
from slr_core.utils.array_files import PICKLE_ERROR, read_array_shape, read_arrays
from slr_core.utils.atomic_write import output_path, replacing, write_arrays

__all__ = [
    "PICKLE_ERROR",
    "AnimationReader",
    "AnonymousDrawingReader",
    "Arrays",
    "AuxiliaryTargetReader",
    "ChunkWatcher",
    "DemoReader",
    "ExportableTransforms",
    "FrameWise",
    "FrameWiseReader",
    "GraphReader",
    "GraphTransforms",
    "Identity",
    "Line",
    "Memo",
    "PersonPosition",
    "Picture",
    "RecordingReader",
    "Selection",
    "StreamingReader",
    "Video",
    "by_reason",
    "contact_sheet",
    "describe_ambiguity",
    "describe_selection",
    "file_key",
    "fingerprint",
    "fingerprint_point_sets",
    "fingerprint_self_similarity",
    "first_few",
    "frame_step",
    "is_video",
    "length_caution",
    "missing_extra",
    "nearest_rows",
    "option",
    "output_path",
    "parsing",
    "quantity",
    "read_array_shape",
    "read_arrays",
    "replacing",
    "respell",
    "select_person",
    "smooth_frames",
    "write_arrays",
    "write_video",
]

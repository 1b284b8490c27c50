"""Size limits for keypoints: of a single-sign clip, and of a recording."""

from dataclasses import dataclass

from slr_core import ClipError

MAX_RECORDING_HOURS = 12
BYTES_PER_JSON_VALUE = 32  # a parsed Python float, and its slot in a list


@dataclass(frozen=True)
class SizeLimit:
    """The maximum frame count and size of one kind of input."""

    kind: str
    max_frames: int
    max_megabytes: int
    remedy: str

    def check_frame_count(self, frame_count: int, fps: float | None = None) -> None:
        """Raise `ClipError` if `frame_count`, or the duration at `fps`, exceeds the limit."""
        if frame_count > self.max_frames:
            raise ClipError(
                f"it has over {self.max_frames:,} frames, the limit for {self.kind}. {self.remedy}"
            )
        if fps and (frame_count - 1) / fps > MAX_RECORDING_HOURS * 3600:
            raise ClipError(
                f"it lasts over {MAX_RECORDING_HOURS} hours, the limit for a recording. "
                "Split it into parts, or correct its frame rate."
            )

    def check_byte_count(self, byte_count: int) -> None:
        """Raise `ClipError` if `byte_count`, an uncompressed size, exceeds the limit."""
        if byte_count > self.max_megabytes * 2**20:
            raise ClipError(
                f"it is over the limit of {self.max_megabytes:,} MB, uncompressed, for "
                f"{self.kind}. {self.remedy}"
            )

    def check_json_size(self, text: str) -> None:
        """Raise `ClipError` if the values in the JSON `text` would exceed the limit once parsed."""
        self.check_byte_count(BYTES_PER_JSON_VALUE * sum(map(text.count, ",[{")))


CLIP_LIMIT = SizeLimit("one clip", 30_000, 256, "List its signs in a manifest, or use `slr spot`.")
RECORDING_LIMIT = SizeLimit(
    "a recording", MAX_RECORDING_HOURS * 3600 * 60, 4096, "Split it into parts."
)

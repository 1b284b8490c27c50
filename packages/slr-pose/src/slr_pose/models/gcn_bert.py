"""GCN-BERT (Tunga, Nuthalapati and Wachs, 2021)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from slr_pose.models.bert import Bert
from slr_pose.models.gcn import BodyEncoder, HandsEncoder
from slr_pose.models.heads import CosineHead, DualLinearHead
from slr_pose.options import NORMALIZED_FRAME_SHAPE, GcnBertOptions


class GcnBert(nn.Module):
    """A per-frame graph encoder followed by BERT, with a classifier over both outputs.

    (batch, frames, joints, channels) -> (batch, num_labels) logits.

    This is the network of "Pose-based Sign Language Recognition using GCN and BERT"
    (https://arxiv.org/abs/2012.00781). With `encoder="hands"` it departs from the paper: the graph
    spans one hand, and handshape and movement features are concatenated to its output.

    Args:
        num_labels: The number of classes.
        input_shape: The (frames, joints, channels) of one clip. The default is the output of
            `WholeSign`: the 55 `JOINTS` with x, y and z in shoulder widths from the neck, and 1
            where visible. Any other shape, such as the paper's raw (50, 55, 2), forms one graph.
        options: The hyperparameters. The defaults are those of the default preset.

    Raises:
        OptionError: `options.encoder` is "hands", but the frames are not of shape (55, 4).
    """

    def __init__(
        self,
        num_labels: int,
        input_shape: tuple[int, ...] = (16, *NORMALIZED_FRAME_SHAPE),
        options: GcnBertOptions | None = None,
    ) -> None:
        super().__init__()
        self.options = options = (options or GcnBertOptions()).for_input(input_shape)
        frame_count, joint_count, channel_count = self.input_shape = tuple(input_shape)
        self.encoder = (
            HandsEncoder(options)
            if options.encoder == "hands"
            else BodyEncoder(joint_count, channel_count, options)
        )
        self.bert = Bert(frame_count, self.encoder.width, options)
        width = self.encoder.width
        self.motion = MotionLayer(width) if options.motion else nn.Identity()
        head_class = CosineHead if options.cosine_width else DualLinearHead
        self.head = head_class(
            [width, options.width + 2 * width * options.motion], num_labels, options
        )

    def embed(self, clips: Tensor) -> Tensor:
        """Return (batch, features) for `clips`: the mean frame encoding and BERT's output."""
        return self._pool_frames(self._encode_frames(clips))

    def forward(self, clips: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(clips))
        return logits

    def loss(self, clips: Tensor, targets: Tensor) -> Tensor:
        """Return the cross-entropy of `clips` against `targets`, plus the per-frame loss.

        Args:
            clips: (batch, frames, joints, channels).
            targets: (batch, num_labels) probabilities, such as one-hot rows.
        """
        frames = self._encode_frames(clips)
        loss = cross_entropy(self.head(self._pool_frames(frames)).float(), targets)
        if not self.options.frame_loss:
            return loss
        if frames.shape[1] > self.options.asked_frames:
            frames = frames[:, torch.randperm(frames.shape[1])[: self.options.asked_frames]]
        negative_log_probabilities = (
            -self.head.classify_frames(frames).float().log_softmax(2).mean(1)
        )
        return loss + self.options.frame_loss * (negative_log_probabilities * targets).sum(1).mean()

    def _encode_frames(self, clips: Tensor) -> Tensor:
        if clips.shape[1:] != self.input_shape:
            raise ValueError(
                f"GcnBert takes a batch of {self.input_shape}, not {tuple(clips.shape)}. Prepared "
                "clips go through the transforms' `augment` or `views` first."
            )
        frames: Tensor = self.motion(self.encoder(clips))
        return frames

    def _pool_frames(self, frames: Tensor) -> Tensor:
        parts = [frames.mean(1), self.bert(frames)]
        if self.options.motion:
            frames = frames.float()
            first_mean, second_mean = (half.mean(1) for half in frames.chunk(2, 1))
            # Explicit variance: along this axis, `var` is many times slower on a CPU.
            sum_of_squares = (frames - frames.mean(1, keepdim=True)).square().sum(1)
            parts += [
                (first_mean - second_mean) / 2,
                (sum_of_squares / (frames.shape[1] - 1) + 1e-4).sqrt(),
            ]
        return torch.cat(parts, 1)


class MotionLayer(nn.Module):
    """A residual MLP over each frame and the central difference of its neighbours.

    (batch, frames, width) -> the same shape.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, frames: Tensor) -> Tensor:
        padded = torch.cat([frames[:, :1], frames, frames[:, -1:]], 1)
        differences = 2 * (padded[:, 2:] - padded[:, :-2])
        return torch.add(frames, self.layers(torch.cat([frames, differences], -1)))

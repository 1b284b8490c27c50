"""Initialising SKResNet from timm's ImageNet ResNet-18."""

from typing import Any

import timm
from huggingface_hub import constants
from torch import nn
from torch.nn.functional import pad

from slr_core import OptionError, PluginError
from slr_core.plugin_tools import option
from slr_video.models.skresnet_tcn import SkResNetTcn

RESNET = "resnet18.a1_in1k"


def load_pretrained_weights(network: SkResNetTcn) -> None:
    """Download ResNet-18 and copy it into `network`, if `model.pretrained` is set."""
    if not network.options.pretrained:
        return
    if network.spatial.stem[0].in_channels != 3:
        raise OptionError("model.pretrained needs input.channels=rgb.")
    constants.HF_HUB_DISABLE_TELEMETRY = True  # its variable was read when timm imported it
    try:
        resnet = timm.create_model(RESNET, pretrained=True)
    except Exception as error:  # the Hub client's errors share no base class
        raise PluginError(
            f"Cannot download timm/{RESNET} from huggingface.co ({type(error).__name__}). "
            f"Connect once, or train from scratch with {option('model.pretrained', False)}."
        ) from error
    copy_resnet_weights(resnet, network.spatial)


def copy_resnet_weights(resnet: Any, spatial: Any) -> None:
    """Copy `resnet` into `spatial`. Both branches get the 3x3 weights, zero-padded for the 5x5.

    The branches are then equal, so the output is the ResNet's for any attention weights.
    """
    _copy_conv_norm(resnet.conv1, resnet.bn1, spatial.stem[0])
    layers = (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4)
    for layer, stage in zip(layers, spatial.stages, strict=True):
        for source, block in zip(layer, stage, strict=True):
            for path in block.select.paths:
                _copy_conv_norm(source.conv1, source.bn1, path)
            _copy_conv_norm(source.conv2, source.bn2, block.mix)
            if source.downsample is not None:
                _copy_conv_norm(source.downsample[0], source.downsample[1], block.shortcut)


def _copy_conv_norm(convolution: nn.Conv2d, norm: nn.BatchNorm2d, target: Any) -> None:
    padding = (target.conv.kernel_size[0] - convolution.kernel_size[0]) // 2
    target.conv.load_state_dict({"weight": pad(convolution.weight, [padding] * 4)})
    target.bn.load_state_dict(norm.state_dict())

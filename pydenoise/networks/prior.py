"""The network that removes white Gaussian noise of a given level."""

import torch
from torch import Tensor, nn

from pydenoise.networks import features, fused
from pydenoise.networks.unet import Size, UNet
from pydenoise.ops import native


class Prior(nn.Module):
    """Takes a padded image (B, channels, H, W), and σ that broadcasts to (B, 1, H, W)."""

    def __init__(self, channels: int, size: Size) -> None:
        super().__init__()
        self.channels, self.sizes = channels, (size,)
        self.unet = UNet(2 * channels, channels, size)

    def forward(self, image: Tensor, sigma: Tensor) -> Tensor:
        planes = self._planes(image, sigma.clamp_min(1e-30))
        answer = self.unet(planes.to(self.unet.head.weight.dtype))
        return torch.addcmul(image, sigma, answer.to(image.dtype))

    def _planes(self, image: Tensor, sigma: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if native.can_bypass_torch(image, sigma):
                return fused.steps(image, sigma)
        return features.steps(image, sigma)

"""Saving and loading networks, the shipped ones included."""

import functools
import itertools
import os
from pathlib import Path

import torch

from pydenoise import stored
from pydenoise.networks.cascade import Cascade
from pydenoise.networks.prior import Prior
from pydenoise.networks.unet import Size, UNet

Network = Cascade | Prior
_ROLES = {"blind": Cascade, "gaussian": Prior}
_SHIPPED = Path(__file__).parent.parent / "weights"


def role(network: Network) -> str:
    return "blind" if isinstance(network, Cascade) else "gaussian"


def shipped(name: str, channels: int) -> Path:
    """`name` is a role, or "white" for the blind networks that know white noise only."""
    return _SHIPPED / f"{name}-{'grey' if channels == 1 else 'colour'}.safetensors"


def save(network: Network, path: str | os.PathLike[str]) -> None:
    tensors = {name: tensor.half() for name, tensor in network.state_dict().items()}
    details = {"role": role(network), "channels": network.channels, "sizes": network.sizes}
    stored.save(path, "network", tensors, **details)


@torch.inference_mode(False)
def load(path: str | os.PathLike[str], role: str) -> Network:
    """A frozen network on the CPU. Loading draws no random numbers."""
    tensors, header = stored.load(path, "network")
    if header.get("role") != role:
        raise ValueError(f"{path} holds a {header.get('role')} network, not a {role} one")
    try:
        sizes = [Size(tuple(widths), tuple(blocks)) for widths, blocks in header["sizes"]]
        if any(w % 16 or w <= 0 for s in sizes for w in s.widths) or any(
            sum(s.blocks) > len(tensors) for s in sizes
        ):
            raise ValueError("its layer sizes are impossible")
        with torch.device("meta"):
            network: Network = _ROLES[role](header["channels"], *sizes)
        network.load_state_dict({name: t.float() for name, t in tensors.items()}, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} is a damaged network file") from error
    return network.requires_grad_(False).eval()


def shared(path: str | os.PathLike[str], role: str, device: torch.device) -> Network:
    """One copy of a file's network for each device, until the file changes."""
    if device.type != "cpu" and Path(path).parent == _SHIPPED:
        _prepare_shipped(role, device)
    return _current(path, role, device)


@functools.cache
def _prepare_shipped(role: str, device: torch.device) -> None:
    """A CUDA graph records every network that a frame might need, and can load none meanwhile."""
    names = [role, "white"] if role == "blind" else [role]
    for name, channels in itertools.product(names, (1, 3)):
        for part in _current(shipped(name, channels), role, device).modules():
            if isinstance(part, UNet):
                part.packed_for(torch.empty(0, device=device))


def _current(path: str | os.PathLike[str], role: str, device: torch.device) -> Network:
    status = os.stat(path)
    return _cached(os.path.abspath(path), role, (status.st_mtime_ns, status.st_ino), device)


@functools.lru_cache(maxsize=64)
@torch.inference_mode(False)
def _cached(path: str, role: str, version: object, device: torch.device) -> Network:
    return place(load(path, role), device)


def place(network: Network, device: torch.device | str) -> Network:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

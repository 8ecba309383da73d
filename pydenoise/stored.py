"""Versioned safetensors files, for networks, Boltzmann machines and training checkpoints."""

import json
import os
from collections.abc import Mapping
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from pydenoise.atomic import replacing

VERSIONS = {"network": 1, "checkpoint": 1, "dbm": 1}


def save(
    path: str | os.PathLike[str], kind: str, tensors: Mapping[str, Tensor], **details: Any
) -> None:
    header = json.dumps({"kind": kind, "version": VERSIONS[kind], **details})
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(dense, {"pydenoise": header}))


def load(path: str | os.PathLike[str], kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("pydenoise", "{}"))
            if header.get("kind") != kind:
                raise ValueError(f"{path} is not a pydenoise {kind} file")
            if header["version"] > VERSIONS[kind]:
                raise ValueError(
                    f"{path} has format version {header['version']}: upgrade pydenoise"
                )
            return {name: file.get_tensor(name).clone() for name in file.keys()}, header  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a pydenoise {kind} file ({error})") from None

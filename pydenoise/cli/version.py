"""`pydenoise --version`."""

import importlib.util
from argparse import Namespace

import torch

from pydenoise import __version__
from pydenoise.ops import native


def main(args: Namespace) -> None:
    cuda = "not built"
    if importlib.util.find_spec("pydenoise._cuda"):
        cuda = (
            f"built, {torch.cuda.get_device_name() if torch.cuda.is_available() else 'no device'}"
        )
    print(f"pydenoise {__version__}, torch {torch.__version__}")
    print(f"cpu: {native.instruction_set}, {torch.get_num_threads()} threads")
    print(f"cuda: {cuda}")

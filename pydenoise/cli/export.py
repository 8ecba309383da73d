"""`pydenoise export`."""

from argparse import Namespace

from pydenoise.cli import paths
from pydenoise.nn import export


def main(args: Namespace) -> None:
    paths.refuse_existing(args.output, args.overwrite)
    export(args.output, channels=args.channels, model=args.model)

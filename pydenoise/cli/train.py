"""`pydenoise train`."""

from argparse import Namespace
from dataclasses import fields

from pydenoise.cli import methods, paths
from pydenoise.networks import weights
from pydenoise.training.plan import Plan
from pydenoise.training.trainer import train


def main(args: Namespace) -> None:
    methods.device(args.device)
    args.channels = 3 if args.colour else 1
    plan = Plan(**{field.name: getattr(args, field.name) for field in fields(Plan)})
    if plan.start is None and not args.from_scratch:
        plan.start = weights.shipped(plan.shipped, plan.channels)
    if args.overwrite:
        plan.checkpoint.unlink(missing_ok=True)
    elif not plan.checkpoint.exists():
        paths.refuse_existing(plan.output, overwrite=False)
    print(f"{plan.output} has the best validation PSNR, {train(plan):.3f} dB")

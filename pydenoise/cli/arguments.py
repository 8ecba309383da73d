"""The commands and their options."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from pydenoise.training.plan import Plan

DTYPES = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32)] + ["float32", "float64"]


def parser() -> ArgumentParser:
    top = ArgumentParser(
        "pydenoise", description="Remove mixed noise from images, with no parameters."
    )
    top.add_argument("--version", action="store_true", help="show the version and the back ends")
    top.set_defaults(command=None)
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    for add in (_run, _estimate, _demo, _train, _export, _dbm):
        add(commands)
    return top


def _command(commands: Any, name: str, target: str, summary: str) -> ArgumentParser:
    command = commands.add_parser(name, help=summary, description=summary)
    command.set_defaults(command=target)
    return command


def _output(command: ArgumentParser, summary: str, **options: Any) -> None:
    command.add_argument("-o", "--output", type=Path, help=summary, **options)
    command.add_argument("--overwrite", action="store_true", help="replace files that exist")


def _device(command: ArgumentParser) -> None:
    command.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")


def _run(commands: Any) -> None:
    run = _command(commands, "run", "run", "denoise files and folders")
    add = run.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="IN",
        help="PNG, TIFF, JPEG, WebP, .npy, FITS or NIfTI files, or folders",
    )
    _output(run, "a file for one input, otherwise a folder", required=True)
    add("--method", choices=["default", "cnn-em", "tv"], default="default")
    add("--quality", choices=["fast", "best"], default="fast")
    add(
        "--model",
        type=Path,
        help="weights from `pydenoise train`, or for cnn-em a TorchScript prior",
    )
    add("--noise", type=Path, help="a noise model from `pydenoise estimate -o`")
    add(
        "--sigma",
        type=float,
        help="take the noise to be Gaussian, of this level in the image's units",
    )
    add("--strength", type=float, default=1.0, help="the share of the noise to remove (default: 1)")
    add(
        "--keep-impulses",
        action="store_true",
        help="keep isolated outliers, such as one-pixel stars",
    )
    add("--dtype", choices=DTYPES, help="the output's sample type; values keep their units")
    _device(run)
    add(
        "--report",
        nargs="?",
        const=True,
        type=Path,
        metavar="FILE",
        help="draw what was done, to FILE or beside each output",
    )


def _estimate(commands: Any) -> None:
    estimate = _command(commands, "estimate", "estimate", "print or save a file's noise model")
    estimate.add_argument("input", type=Path, metavar="IN")
    _output(estimate, "write JSON for `run --noise`")
    estimate.add_argument(
        "--components", type=int, default=2, help="Gaussians in the mixture (default: 2)"
    )


def _demo(commands: Any) -> None:
    demo = _command(
        commands, "demo", "demo", "denoise a sample photograph, and draw before and after"
    )
    _output(demo, "the picture (default: demo.png)", default=Path("demo.png"))


def _train(commands: Any) -> None:
    train = _command(
        commands, "train", "train", "train on a folder of clean images; run it again to resume"
    )
    add = train.add_argument
    add("folder", type=Path)
    _output(train, "the weights (default: model.safetensors)", default=Path("model.safetensors"))
    add("--colour", action="store_true", help="an RGB network, in place of a grey one")
    add(
        "--gaussian",
        action="store_true",
        help="the prior that is told σ, in place of the blind network",
    )
    add("--white", action="store_true", help="a blind network for strong white noise only")
    add(
        "--quality",
        choices=["fast", "best"],
        default="fast",
        help="fast trains the stages that both qualities use, and best the one that it adds",
    )
    start = train.add_mutually_exclusive_group().add_argument
    start("--start", type=Path, help="the weights to start from (default: the shipped ones)")
    start(
        "--from-scratch",
        action="store_true",
        help="start from random weights or, for best, from the Gaussian network",
    )
    for name, summary in {
        "steps": "training steps",
        "rate": "the peak learning rate",
        "batch": "crops in each step",
        "crop": "the side of a crop",
        "scenes": "generated scenes to mix in",
        "validate_every": "steps between validations and checkpoints",
        "seed": "the random seed",
        "workers": "other processes that make the crops, to keep a GPU busy",
    }.items():
        value = getattr(Plan, name)
        add(
            "--" + name.replace("_", "-"),
            type=type(value),
            default=value,
            help=f"{summary} (default: {value})",
        )
    _device(train)


def _export(commands: Any) -> None:
    export = _command(
        commands, "export", "export", "write the Gaussian denoiser for use without pydenoise"
    )
    _output(export, "FILE.pt for TorchScript, or FILE.pt2 for torch.export", required=True)
    export.add_argument(
        "--channels", type=int, default=1, help="what a .pt2 program takes (default: 1)"
    )
    export.add_argument("--model", type=Path, help="weights from `pydenoise train --gaussian`")


def _dbm(commands: Any) -> None:
    summary = "a deep Boltzmann machine, for many small images of one kind"
    actions = commands.add_parser("dbm", help=summary, description=summary).add_subparsers(
        required=True, metavar="ACTION"
    )
    fit = _command(actions, "fit", "dbm:fit", "train a machine on clean and noisy images")
    add = fit.add_argument
    add("clean", type=Path, help="a folder of images, or a .npy file (N, H, W)")
    noise = fit.add_mutually_exclusive_group(required=True).add_argument
    noise("noisy", type=Path, nargs="?", help="the same images with noise, under the same names")
    noise(
        "--variance", type=float, help="add Gaussian noise of this variance, on a scale of 0 to 1"
    )
    _output(fit, "the machine, as safetensors", required=True)
    add("--method", choices=["tuned", "paper"], default="tuned")
    add(
        "--layers", type=int, nargs="+", default=[1000, 500, 250], help="units in each hidden layer"
    )
    add("--epochs", type=float, help="passes over the pairs, in each stage")
    add("--threshold", type=float, help="the paper's T (default: chosen on held-out pairs)")
    add("--seed", type=int, default=0)
    _device(fit)
    apply = _command(actions, "apply", "dbm:apply", "denoise with a trained machine")
    apply.add_argument("model", type=Path)
    apply.add_argument("noisy", type=Path, help="a folder of images, or a .npy file (N, H, W)")
    _output(apply, "a folder or a .npy file, like the input", required=True)
    _device(apply)

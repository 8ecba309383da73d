"""`pydenoise estimate`."""

from argparse import Namespace

from pydenoise import files
from pydenoise.atomic import replacing
from pydenoise.cli import one_line, paths
from pydenoise.methods.estimate import estimate_noise


def main(args: Namespace) -> None:
    if args.output:
        paths.refuse_existing(args.output, args.overwrite)
    try:
        picture = files.read(args.input)
    except Exception as error:
        raise ValueError(f"{args.input}: {one_line(error)}") from error
    values, invalid = picture.physical()
    axis, rgb = picture.channel_axis, picture.space == "rgb"
    noise = estimate_noise(
        values, channel_axis=axis, components=args.components, invalid=invalid, rgb=rgb
    )
    print(noise)
    if args.output:
        with replacing(args.output) as temporary:
            temporary.write_text(noise.to_json())

"""Runs the suites, and writes their tables as Markdown and JSON."""

import argparse
import importlib
import json
import os
import re
from pathlib import Path

import torch

from bench.measure import machine, markdown

SUITES = ["speed", "kernels", "memory", "quality", "cnn_em", "dbm"]
NEED_DATA = {"quality", "cnn_em", "dbm"}
DOCS = Path(__file__).parent.parent / "docs"

parser = argparse.ArgumentParser("python -m bench", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {[*SUITES, 'gpu']}")
parser.add_argument("--size", type=int, default=512, help="the side of the timed image")
parser.add_argument("--batch", type=int, default=1, help="frames in it")
parser.add_argument("--dtype", default="uint8")
parser.add_argument("--threads", type=int, default=torch.get_num_threads())
parser.add_argument("--device", default="cpu")
parser.add_argument("--data", type=Path, default=os.environ.get("PYDENOISE_DATA"))
parser.add_argument("--docs", action="store_true", help="update docs/benchmarks.md and its plots")
args = parser.parse_args()
args.out = DOCS / "results" if args.docs else Path("build/bench")
args.out.mkdir(parents=True, exist_ok=True)
torch.set_num_threads(args.threads)

for suite in args.suites or SUITES:
    if suite not in [*SUITES, "gpu"]:
        parser.error(f"there is no suite named {suite}")
    if suite in NEED_DATA and args.data is None:
        print(f"Skipping {suite}: it needs the public test sets, in --data or PYDENOISE_DATA.\n")
        continue
    tables, text = {}, ""
    for title, rows in importlib.import_module(f"bench.{suite}").run(args):
        tables[title] = list(rows)
        section = f"**{title}**\n\n{markdown(tables[title])}\n"
        print(section, flush=True)
        text += section + "\n"
    results = {"machine": machine(args.device), "tables": tables}
    (args.out / f"{suite}.json").write_text(
        json.dumps(results, indent=1, ensure_ascii=False) + "\n"
    )
    if args.docs:
        page = DOCS / "benchmarks.md"
        before, _, after = re.split(f"(?s)(<!-- {suite} -->.*<!-- /{suite} -->)", page.read_text())
        page.write_text(f"{before}<!-- {suite} -->\n{text}<!-- /{suite} -->{after}")
    else:
        (args.out / f"{suite}.md").write_text(text)

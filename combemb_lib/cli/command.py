"""The `combemb` command."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from combemb_lib.checks import did_you_mean
from combemb_lib.cli import notebooks
from combemb_lib.locations import CHECKOUT, NOTEBOOKS, RESULTS

FOLDER = Path("combemb-notebooks")


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        options.action(options)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"combemb: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="combemb", description="Open or run the notebooks. The default is `lab`.")
    parser.set_defaults(action=_lab, folder=FOLDER)
    commands = parser.add_subparsers(title="commands")

    lab = commands.add_parser("lab", help="copy the notebooks to a folder and open JupyterLab there")
    copy = commands.add_parser("copy", help="copy the notebooks to a folder, keeping any that are already there")
    for command in lab, copy:
        command.add_argument("folder", nargs="?", type=Path, default=FOLDER, help="default: %(default)s")

    run = commands.add_parser("run", help="run notebooks without a browser")
    refresh = commands.add_parser("refresh", help="in a checkout, rebuild the committed notebooks and figures")
    for command in run, refresh:
        command.add_argument("names", nargs="*", metavar="NOTEBOOK", help="a number, name or file; default: all")
    run.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter")
    run.add_argument("--to", type=Path, default=Path("runs"), help="folder for executed copies; default: %(default)s")

    measure = commands.add_parser("measure", help="run a study on the three reported splits and publish its results")
    measure.add_argument("study", choices=["retrieval", "ablations", "discovery", "plus", "stress", "snapshots"])
    measure.add_argument("datasets", nargs="+", metavar="DATASET", help="a benchmark's name or a path")
    measure.add_argument("--bits", nargs="+", type=int, default=[], help="default: the paper's lengths")
    measure.add_argument("--rows", nargs="+", default=[], metavar="LABEL", help="such as GPQ CombEmb; default: all")
    measure.add_argument("--preset", help="a named recipe, such as paper; default: each method's defaults")
    measure.add_argument("--device", default="auto")

    for command, action in (lab, _lab), (copy, _copy), (run, _run), (refresh, _refresh), (measure, _measure):
        command.set_defaults(action=action)
    return parser


def _copy(options: argparse.Namespace) -> None:
    copied = len(notebooks.copy_to(options.folder.expanduser()))
    print(f"Copied {copied} notebooks to {options.folder}; kept the {len(notebooks.find([])) - copied} already there.")


def _lab(options: argparse.Namespace) -> None:
    _copy(options)
    sys.exit(subprocess.call([sys.executable, "-m", "jupyterlab"], cwd=options.folder.expanduser()))


def _run(options: argparse.Namespace) -> None:
    """Values travel as typed; each notebook reads them by the type of its own default."""
    accepted = {source: notebooks.parameter_names(source) for source in notebooks.find(options.names)}
    known = sorted({name for names in accepted.values() for name in names})
    for name, _ in options.p:
        if name not in known:
            raise ValueError(f"There is no parameter {name!r}. {did_you_mean(name, known)}")
    if any(source.parent.resolve() == options.to.resolve() for source in accepted):
        raise ValueError(f"The executed copy would overwrite the notebook in {options.to}. Choose another --to.")
    for source, names in accepted.items():
        target = options.to / source.name
        notebooks.execute(source, target, {name: value for name, value in options.p if name in names})
        print(f"Wrote {target}")


def _refresh(options: argparse.Namespace) -> None:
    if CHECKOUT is None:
        raise ValueError("`refresh` rewrites a checkout's files. In an installed package, use `combemb run`.")
    for script in notebooks.find(options.names, NOTEBOOKS / "scripts", ".py"):
        print(f"Wrote {notebooks.refresh(script.resolve(), CHECKOUT).name}")


def _measure(options: argparse.Namespace) -> None:
    from combemb_lib.experiments import Config  # the other commands start without torch
    from combemb_lib.studies import measure

    for dataset in options.datasets:
        profile = "paper" if (options.preset or "").startswith("paper") else "quick"
        config = Config(dataset=dataset, profile=profile, preset=options.preset, device=options.device)
        measure(options.study, config, options.bits, options.rows)
    print(f"Published in {RESULTS}")

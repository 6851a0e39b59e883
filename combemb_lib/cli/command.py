"""The `combemb` command."""

import argparse
import os
import subprocess
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from combemb_lib.checks import check_choice, did_you_mean
from combemb_lib.cli import notebooks
from combemb_lib.cli.copies import copy_to
from combemb_lib.cli.parameters import Parameters
from combemb_lib.locations import CHECKOUT, NOTEBOOKS, RESULTS

FOLDER, EXERCISES_FOLDER = Path("combemb-notebooks"), Path("combemb-exercises")
_FILES_NAMED = 40  # of one folder; more are only counted


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
            options.action(options)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"combemb: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="combemb", description="Open or run the notebooks, or use a sorted collection. The default is `lab`."
    )
    parser.set_defaults(action=_lab, folder=None, exercises=False)
    commands = parser.add_subparsers(title="commands")

    lab = commands.add_parser("lab", help="copy the notebooks to a folder and open JupyterLab there")
    copy = commands.add_parser("copy", help="copy the notebooks to a folder, keeping any that are already there")
    for command in lab, copy:
        command.add_argument("folder", nargs="?", type=Path, help=f"default: {FOLDER}, or {EXERCISES_FOLDER}")
        command.add_argument("--exercises", action="store_true", help="leave the lessons' key lines blank")

    run = commands.add_parser("run", help="run notebooks without a browser")
    refresh = commands.add_parser("refresh", help="in a checkout, rebuild the committed notebooks and figures")
    for command in run, refresh:
        command.add_argument("names", nargs="*", metavar="NOTEBOOK", help="a number, name or file; default: all")
    run.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter")
    run.add_argument("--to", type=Path, default=Path("runs"), help="folder for executed copies; default: %(default)s")

    measure = commands.add_parser("measure", help="run a study and publish its results")
    measure.add_argument("study", help="such as retrieval, ablations or discovery; `list` names them all")
    measure.add_argument("datasets", nargs="*", metavar="DATASET", help="a benchmark's name or a path")
    measure.add_argument("--bits", nargs="+", type=int, default=[], help="default: the paper's lengths")
    measure.add_argument("--seeds", nargs="+", type=int, default=[], help="default: 0")
    measure.add_argument("--rows", nargs="+", default=[], metavar="LABEL", help="such as GPQ CombEmb; default: all")
    measure.add_argument("--preset", help="a named recipe, such as paper; default: each method's defaults")

    export = commands.add_parser("export", help="write a sorted collection to class folders or a sheet")
    predict = commands.add_parser("predict", help="suggest a sorted collection's names for later images")
    for command in export, predict:
        command.add_argument("results", type=Path, help="the collection's results folder, such as runs/own-images")
    export.add_argument("destination", type=Path, help="a new folder, .csv or .xlsx")
    export.add_argument("--links", action="store_true", help="link to the images instead of copying them")
    predict.add_argument("files", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    predict.add_argument("--output", type=Path, metavar="SHEET", help="a new .csv or .xlsx; default: print")
    for command in measure, export, predict:
        command.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:1 or mps")

    actions = {
        lab: _lab,
        copy: _copy,
        run: _run,
        refresh: _refresh,
        measure: _measure,
        export: _export,
        predict: _predict,
    }
    for command, action in actions.items():
        command.set_defaults(action=action)
    return parser


def _copy(options: argparse.Namespace) -> Path:
    folder = (options.folder or (EXERCISES_FOLDER if options.exercises else FOLDER)).expanduser()
    copied = len(copy_to(folder, options.exercises))
    kept = len(notebooks.find([])) - copied
    print(f"Copied {copied} notebooks to {folder}" + (f"; kept the {kept} already there as they are." if kept else "."))
    return folder


def _lab(options: argparse.Namespace) -> None:
    sys.exit(subprocess.call([sys.executable, "-m", "jupyterlab"], cwd=_copy(options)))


def _run(options: argparse.Namespace) -> None:
    """Values travel as typed; each notebook reads them as the types that it declares."""
    accepted = {source: notebooks.default_parameters(source) for source in notebooks.find(options.names)}
    known = sorted({name for names in accepted.values() for name in names})
    for name, _ in options.p:
        if name not in known:
            raise ValueError(f"There is no parameter {name!r}. {did_you_mean(name, known)}")
    if any(source.parent.resolve() == options.to.resolve() for source in accepted):
        raise ValueError(f"The executed copy would overwrite the notebook in {options.to}. Choose another --to.")
    for source, defaults in accepted.items():
        given = {name: value for name, value in options.p if name in defaults}
        folder = Parameters({name: (defaults | given).get(name) for name in ("profile", "output_dir")}).output_dir
        before, target = _modified_times(folder), options.to / source.name
        notebooks.execute(source, target, given)
        written = [path for path, time in _modified_times(folder).items() if time != before.get(path)]
        _name_files([target, *(path for path in written if not path.samefile(target))])


def _modified_times(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*") if path.is_file()}


def _name_files(paths: list[Path]) -> None:
    for folder in dict.fromkeys(path.parent for path in paths):
        inside = sorted(path for path in paths if path.parent == folder)
        for what in inside if len(inside) <= _FILES_NAMED else [f"{len(inside):,} files in {folder}"]:
            print(f"Wrote {what}")


def _refresh(options: argparse.Namespace) -> None:
    if CHECKOUT is None:
        raise ValueError("`refresh` rewrites a checkout's files. In an installed package, use `combemb run`.")
    for script in notebooks.find(options.names, NOTEBOOKS / "scripts", ".py"):
        print(f"Wrote {notebooks.refresh(script.resolve(), CHECKOUT).name}")


def _measure(options: argparse.Namespace) -> None:
    from combemb_lib.experiments import Config  # the notebooks' commands start without torch
    from combemb_lib.studies import STUDIES, measure

    if options.study == "list":
        return print(*STUDIES, sep="\n")
    check_choice("study", options.study, STUDIES)
    if not options.datasets:
        raise ValueError(f"Name a data set, as in `combemb measure {options.study} groceries`.")
    sys.path.append(os.getcwd())  # a row may name a class of the user's own, as module.Class
    for dataset in options.datasets:
        profile = "paper" if (options.preset or "").startswith("paper") else "quick"
        config = Config(dataset=dataset, profile=profile, preset=options.preset, device=options.device)
        measure(options.study, config, options.bits, options.rows, options.seeds)
    print(f"Published in {RESULTS}")


def _export(options: argparse.Namespace) -> None:
    from combemb_lib.collection import Collection

    collection = Collection.reopen(options.results, options.device)
    print(collection)
    print(f"Wrote {collection.export(options.destination, options.links)}")


def _predict(options: argparse.Namespace) -> None:
    sheet = options.output and options.output.expanduser()
    if sheet and (sheet.exists() or sheet.suffix.lower() not in (".csv", ".xlsx")):
        raise ValueError(f"--output must name a .csv or .xlsx that does not exist yet, not {sheet}.")
    from combemb_lib.collection import Collection
    from combemb_lib.datasets import write_sheet

    table = Collection.reopen(options.results, options.device).predict(options.files)
    rows = [(str(path), str(name), round(float(confidence), 3)) for path, name, confidence in table.to_numpy()]
    if sheet:
        write_sheet(sheet, list(table.columns), rows)
        return print(f"Wrote {sheet}")
    for row in rows:
        print(*row, sep="\t")

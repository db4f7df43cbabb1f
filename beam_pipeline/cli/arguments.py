"""The commands and their options."""

import argparse
import difflib
from collections.abc import Sequence
from typing import Any, NoReturn

from beam_pipeline import release
from beam_pipeline.credentials import secrets_masked
from beam_pipeline.errors import UsageError
from beam_pipeline.options.declaration import flag
from beam_pipeline.options.resolving import check_options
from beam_pipeline.options.settings import OPTIONS
from beam_pipeline.pipeline import flags
from beam_pipeline.text import printable, quoted

_EXAMPLES = """examples, for files such as images/cat/1.jpg and images/dog/1.png:
  beam-pipeline plan images/
  beam-pipeline build images/ out/
  beam-pipeline build images/ small/ --resolution 256 --split train=0.8,val=0.2"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{printable(message)}. See `{self.prog} --help`.")

    def flags(self) -> list[str]:
        return [name for action in self._actions for name in action.option_strings]


class _ShowRelease(argparse.Action):
    """Unlike argparse's own action, it reads the package's source only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(f"beam-pipeline {release.identity()}")
        parser.exit()


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The result has `options`, the settings that were given, and `beam_args`."""
    with secrets_masked(arguments):
        return _parse(arguments)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser, commands = _parsers()
    if not arguments:
        parser.error("Give a command: " + ", ".join(commands))
    arguments = list(arguments)
    if "--value-range" in arguments[:-1]:  # argparse would take -1000:400 for an option
        at = arguments.index("--value-range")
        arguments[at : at + 2] = ["=".join(arguments[at : at + 2])]
    cut = arguments.index("--") if "--" in arguments and arguments[0] == "build" else len(arguments)
    parsed, rest = parser.parse_known_args(arguments[:cut])
    own_flags = commands[parsed.command].flags()
    parsed.beam_args = [*rest, *arguments[cut:]]
    if parsed.command == "build":
        flags.check(parsed.beam_args, own_flags)
        if rest and "=" not in rest[0] and arguments.index(rest[0]) < arguments.index(parsed.output):
            commands["build"].error(f"Put Beam's {quoted(rest[0])} after INPUT and OUTPUT")
    elif rest:
        close = difflib.get_close_matches(rest[0].partition("=")[0], own_flags, 1)
        commands[parsed.command].error(
            f"Unexpected {quoted(rest[0])}" + (f"; did you mean {close[0]}" if close else "")
        )
    parsed.options = {name: value for name in OPTIONS if (value := getattr(parsed, name, None)) is not None}
    check_options(parsed.options)
    return parsed


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    about = "Folders of labelled images, as size-bucketed TFRecord shards."
    parser = _Parser(prog="beam-pipeline", description=f"{about}\n\n{_EXAMPLES}")
    parser.add_argument("--version", action=_ShowRelease, nargs=0, help="show the release, which workers must share")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands: dict[str, _Parser] = {}

    def command(name: str, summary: str, *folders: str, epilog: str | None = None) -> _Parser:
        added = commands[name] = subparsers.add_parser(name, help=summary, description=summary, epilog=epilog)
        for folder in folders:
            what = "the folder or archive of images" if folder == "input" else "the dataset's folder"
            added.add_argument(folder, metavar=folder.upper(), help=f"{what}: a path, gs://... or s3://...")
        added.add_argument("--verbose", action="store_true", help="show the libraries' logs, and a traceback on error")
        return added

    build = command(
        "build",
        "Build a dataset, or bring it up to date.",
        "input",
        "output",
        epilog="Options left out take the dataset's stored values. Beam's options, such as\n"
        "--runner, go to Beam; those after a lone -- go unchecked.",
    )
    build.description = f"{build.description}\n\n{_EXAMPLES}"
    _add_settings(build)
    run = build.add_argument_group("this run")
    run.add_argument("--workers", type=int, metavar="N", help="cores that a local run uses (default: all)")
    run.add_argument("--rebuild", action="store_true", help="plan buckets, ids, splits and statistics afresh")
    run.add_argument("--allow-removals", action="store_true", help="go on if over half the images or labels are gone")
    run.add_argument("--no-wait", dest="wait", action="store_false", help="return once a remote job is submitted")
    run.add_argument(
        "--transform-temp", metavar="FOLDER", help="for TF Transform in a remote job: gs:// or a shared path"
    )

    plan = command("plan", "Show classes, look-alikes, buckets and waste. Writes nothing.", "input")
    _add_settings(plan)

    info = command("info", "Describe a dataset.", "output")
    lists = info.add_mutually_exclusive_group()
    lists.add_argument("--rejected", action="store_true", help="list the rejected files, with their reasons")
    lists.add_argument("--unmatched", action="store_true", help="list labels without a file, and images without any")
    lists.add_argument(
        "--look-alikes", dest="lists_look_alikes", action="store_true", help="list the groups of look-alikes"
    )

    verify = command("verify", "Check every published file against the manifest.", "output")

    prune = command("prune", "Delete older versions, and files that no kept version uses.", "output")
    prune.add_argument("--keep", type=int, required=True, metavar="N", help="how many of the newest versions to keep")
    prune.add_argument("--dry-run", action="store_true", help="only list what would be deleted")

    demo = command("demo", "Draw a small image set, build it, and read batches back.")
    demo.add_argument("folder", nargs="?", metavar="FOLDER", default="beam-pipeline-demo", help="default: %(default)s")

    for group in (run, prune):
        group.add_argument(
            "--break-lease", action="store_true", help="take the output over from a remote run that died"
        )
    for each in (plan, info):
        each.add_argument("--json", action="store_true", help="print JSON")
    for each in (info, verify):
        each.add_argument("--version", type=int, metavar="N", help="a kept version (default: the current one)")
    return parser, commands


def _add_settings(parser: _Parser) -> None:
    group = parser.add_argument_group("the dataset")
    for name, default, kind, summary, _ in OPTIONS.values():
        if isinstance(default, bool):
            group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=summary)
        elif kind.is_repeatable:
            group.add_argument(flag(name), action="append", metavar=kind.metavar, help=f"{summary} (repeatable)")
        else:
            shown = "" if default is None else f" (default: {kind.spell(default)})"
            group.add_argument(flag(name), metavar=kind.metavar, help=summary + shown)

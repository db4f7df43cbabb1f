"""Checking the flags that go to Beam, which would drop a misspelt one in silence."""

import argparse
import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.process import interrupt_deferred
from beam_pipeline.text import printable, quoted

_LOCAL_RUNNERS = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")
_MISSPELT = 0.87  # a likeness to one of our own flags that none of Beam's has


class Choice(NamedTuple):
    is_local: bool
    workers: int | None


def check(arguments: Sequence[str], own_flags: Iterable[str] = ()) -> Choice:
    """What follows "--" is left unchecked, for options that only the runner's side knows."""
    checked = list(arguments[: arguments.index("--")] if "--" in arguments else arguments)
    own = list(own_flags)
    for before, argument in zip(["=", *checked], checked, strict=False):
        name = argument.partition("=")[0]
        if not argument.startswith("-") and (before.startswith("--") and "=" not in before):
            continue
        if not argument.startswith("-"):
            raise _unexpected(argument)
        # A slip in one of our flags is named at once, since Beam takes seconds to load. But it has --labels.
        if difflib.get_close_matches(name, own, 1, _MISSPELT) and not name.startswith(tuple(own)):
            raise _no_such_option(name, own)
    if checked:
        _ask_beam(checked, own)

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--runner", default="DirectRunner")
    parser.add_argument("--direct_num_workers", type=int)
    parser.add_argument("--direct_running_mode", choices=["in_memory"])  # the others open ports to other hosts
    try:
        found, _ = parser.parse_known_args([argument for argument in arguments if argument != "--"])
    except argparse.ArgumentError as error:
        raise UsageError(f"{error}. For local parallelism, use --workers.") from None
    runner = found.runner.rpartition(".")[2].lower().removesuffix("runner")
    return Choice(runner in _LOCAL_RUNNERS, found.direct_num_workers or None)


def _ask_beam(arguments: list[str], own: list[str]) -> None:
    with interrupt_deferred():
        from apache_beam.options.pipeline_options import PipelineOptions

    parsers: list[argparse.ArgumentParser] = []
    names = PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    parsers[0].exit_on_error = False
    try:
        _, unknown = parsers[0].parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise UsageError(f"Beam refuses these options: {printable(str(error))}.") from None
    if unknown and not unknown[0].startswith("-"):  # it follows a flag that takes no value
        raise _unexpected(unknown[0])
    if unknown:
        raise _no_such_option(unknown[0].partition("=")[0], own, [f"--{name}" for name in names])


def _unexpected(argument: str) -> UsageError:
    return UsageError(f"Unexpected argument {quoted(argument)}. Put quotes around a path that has spaces.")


def _no_such_option(name: str, *known: list[str]) -> UsageError:
    close = [flag for flags in known for flag in difflib.get_close_matches(name, flags, 1, 0.7)]
    hint = f"Did you mean {close[0]}?" if close else "See `beam-pipeline build --help`."
    return UsageError(f"There is no option {quoted(name)}, here or in Beam. {hint}")

"""Checking the flags that go to Beam, which would drop a misspelt one in silence."""

import argparse
import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from beam_pipeline.credentials import refuse_secrets, secrets_masked
from beam_pipeline.errors import UsageError
from beam_pipeline.process import interrupt_deferred
from beam_pipeline.text import printable, quoted

_LOCAL_RUNNERS = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")
_SENDING_OPTIONS = ("job_endpoint", "output_executable_path")  # with these, Prism's runner hands the job on
_MISSPELT = 0.87  # a likeness to one of our own flags that none of Beam's has


def check(arguments: Sequence[str], own_flags: Iterable[str] = ()) -> bool:
    """Returns whether the job runs in this process.

    What follows "--" is checked only for secrets, since it is for options that only the runner's side knows.
    """
    with secrets_masked(arguments):
        _check_names(list(arguments[: arguments.index("--")] if "--" in arguments else arguments), list(own_flags))
        found = _runner_options(arguments)
    is_local = _short_name(found.runner) in _LOCAL_RUNNERS
    if not is_local:
        check_secrets(found.runner, values(arguments))
    elif found.direct_num_workers is not None:
        raise UsageError("--direct_num_workers would do nothing, since a local run has its own workers. Use --workers.")
    return is_local


def check_secrets(runner: str, options: Mapping[str, Any]) -> None:
    """Refuses them, unless the runner is known to keep the job on this machine and to have no console."""
    stays_here = _short_name(runner) in (*_LOCAL_RUNNERS, "prism") and not any(map(options.get, _SENDING_OPTIONS))
    if not stays_here:
        refuse_secrets(options)


def values(arguments: Sequence[str]) -> dict[str, str]:
    """What follows each flag, by its name without dashes. Unlike Beam, it takes any flag, and joins a repeated one."""
    found: dict[str, str] = {}
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word.startswith("--") and word != "--":
            name, equals, value = word[2:].partition("=")
            if not equals:
                value = following if following and not following.startswith("--") else "True"
            found[name] = f"{found[name]} {value}" if name in found else value
    return found


def _check_names(checked: list[str], own: list[str]) -> None:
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


def _runner_options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--runner", default="DirectRunner")
    parser.add_argument("--direct_num_workers", type=int)
    parser.add_argument("--direct_running_mode", choices=["in_memory"])  # the others open ports to other hosts
    try:
        return parser.parse_known_args([argument for argument in arguments if argument != "--"])[0]
    except argparse.ArgumentError as error:
        raise UsageError(f"{error}. For local parallelism, use --workers.") from None


def _short_name(runner: str) -> str:
    return runner.rpartition(".")[2].lower().removesuffix("runner")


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

"""Checking Beam's options without importing Beam, which takes seconds and would drop a misspelt one in silence."""

import argparse
import difflib
import importlib.util
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.text import quoted

_LOCAL_RUNNERS = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")


class Choice(NamedTuple):
    is_local: bool
    workers: int | None


def check(arguments: Sequence[str], own_flags: Iterable[str] = ()) -> Choice:
    """What follows "--" is left unchecked, for options that only the runner's side knows."""
    checked = list(arguments[: arguments.index("--")] if "--" in arguments else arguments)
    known = _beam_flags() if checked else set()
    for before, argument in zip(["=", *checked], checked, strict=False):
        name = argument.partition("=")[0]
        if not argument.startswith("-") and (before.startswith("--") and "=" not in before):
            continue
        if not argument.startswith("-"):
            raise UsageError(f"Unexpected argument {quoted(argument)}. Put quotes around a path that has spaces.")
        if name not in known:
            close = difflib.get_close_matches(name, [*own_flags], 1, 0.7) or difflib.get_close_matches(
                name, known, 1, 0.7
            )
            hint = f"Did you mean {close[0]}?" if close else "See `beam-pipeline build --help`."
            raise UsageError(f"There is no option {quoted(name)}, here or in Beam. {hint}")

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


def _beam_flags() -> set[str]:
    spec = importlib.util.find_spec("apache_beam")
    if spec is None or spec.origin is None:
        raise UsageError("Building needs Apache Beam. Install beam-pipeline with its dependencies.")
    source = Path(spec.origin).with_name("options").joinpath("pipeline_options.py").read_text(encoding="utf-8")
    return set(re.findall(r"""["'](--\w[\w-]*)["']""", source))

"""Prints what a build needs the network for, or nothing: `needs_network.py INPUT OUTPUT [options]`."""

import contextlib
import io
import sys

from beam_pipeline.cli import arguments
from beam_pipeline.credentials import without_passwords
from beam_pipeline.errors import BeamPipelineError
from beam_pipeline.pipeline import flags
from beam_pipeline.pipeline.request import Request
from beam_pipeline.text import quoted


def network_need(words: list[str]) -> str:
    parsed = arguments.parse(["build", *words])
    options = flags.values(parsed.beam_args)
    for name in ("flink_master", "job_endpoint", "environment_config"):
        if name in options:
            return f"the server in --{name}"
    temp = parsed.transform_temp or options.get("temp_location", "")
    for location in (parsed.input, parsed.output, temp, options.get("flink_job_server_jar", "")):
        if "://" in location:
            return quoted(without_passwords(location))
    # This also finds a table, annotations or masks that only the dataset's stored settings name.
    stores = Request.of(parsed.input, parsed.output, parsed.options, None, rebuild=parsed.rebuild).label_stores
    return quoted(stores[0].root) if stores else ""


def main(words: list[str]) -> None:
    need = ""
    # The build itself reports a wrong option, and answers --help.
    with contextlib.suppress(BeamPipelineError, SystemExit), contextlib.redirect_stdout(io.StringIO()):
        need = network_need(words)
    print(need)


if __name__ == "__main__":
    main(sys.argv[1:])

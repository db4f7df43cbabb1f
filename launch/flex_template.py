"""What the Flex Template's launcher runs. It can pass only --name=value, so this turns those into a build."""

import argparse
import shlex
import sys

from beam_pipeline.cli.main import main


def build_command(parameters: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--input", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--build_options", default="")
    ours, launchers = parser.parse_known_args(parameters)
    return ["build", ours.input, ours.output, "--no-wait", *shlex.split(ours.build_options), "--", *launchers]


if __name__ == "__main__":
    sys.exit(main(build_command(sys.argv[1:])))

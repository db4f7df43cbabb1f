"""Prints a Flink cluster's version, such as 1.20, and whether it takes uploaded jars: `ask_cluster.py HOST:PORT`."""

import sys

import requests

from beam_pipeline.credentials import without_passwords
from beam_pipeline.text import quoted


def main(master: str) -> None:
    url = master if "://" in master else f"http://{master}"
    try:
        config = requests.get(f"{url.rstrip('/')}/v1/config", timeout=30).json()
        print(".".join(config["flink-version"].split(".")[:2]), config["features"]["web-submit"])
    except (requests.RequestException, KeyError):
        shown = quoted(without_passwords(master))
        sys.exit(f"flink.sh: No Flink answers at {shown}. FLINK_MASTER is the HOST:PORT of its REST interface.")


if __name__ == "__main__":
    main(sys.argv[1].strip())

"""What Beam's Dataflow runner leaves to its caller: checking the workers' image, and saying where the job is."""

import re
import subprocess
import sys
from urllib.parse import quote

from beam_pipeline.errors import UsageError
from beam_pipeline.text import quoted

_PYTHON_IN_NAME = re.compile(r"(?<![a-z])(?:python[-_:]?3\.|python3|py3\.?)(\d\d)(?!\d)")
_DOCKER_SECONDS = 10


def check_image_python(image: str, dockerfile: str = "") -> None:
    """Refuses an image that is known to have another Python than this process. Its workers could not load the graph.

    `dockerfile` is the text that the image was presumably built from. It counts only if nothing else tells.
    """
    clues = [
        ("Docker's copy of it", re.search(r"^PYTHON_VERSION=3\.(\d+)", _variables(image), re.MULTILINE)),
        ("its name", _PYTHON_IN_NAME.search(image)),
        ("launch/Dockerfile", re.search(r"^FROM python:3\.(\d+)", dockerfile, re.MULTILINE)),
    ]
    own = f"3.{sys.version_info.minor}"
    source, theirs = next(((source, f"3.{found[1]}") for source, found in clues if found), ("", own))
    if theirs != own:
        raise UsageError(
            f"The workers' image must have the Python that submits the job, which is {own}. Going by {source}, "
            f"{quoted(image)} has {theirs}. Submit from Python {theirs}, or use an image with {own} and put "
            f"python{own} in its tag."
        )


def console_url(project: str, region: str, job_id: str) -> str:
    return f"https://console.cloud.google.com/dataflow/jobs/{region}/{job_id}?project={quote(project)}"


def _variables(image: str) -> str:
    """The image's environment, if Docker is here and has the image already. Nothing is pulled or run."""
    words = ["docker", "image", "inspect", "--format={{range .Config.Env}}{{println .}}{{end}}", "--", image]
    try:
        return subprocess.run(words, capture_output=True, text=True, check=True, timeout=_DOCKER_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return ""

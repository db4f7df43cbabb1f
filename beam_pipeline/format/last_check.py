"""What the last run learned from change times.

A chmod moves a file's change time and leaves its content, which is no reason for a version. But the next run must not
read that file again, so its new time is noted beside the versions. Without the note, it is compared again.
"""

import json
from typing import NamedTuple

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import names
from beam_pipeline.format.manifest import Overview


class LastCheck(NamedTuple):
    change_times: str  # a digest of all that the run saw
    parts: list[str]  # in the layout of the files table, with a row for each file whose published row is out of date


def load(output: Folder, current: Overview) -> LastCheck | None:
    """None unless it is about this very version."""
    try:
        stored = json.loads(output.read(names.LAST_CHECK))
        is_current = (stored["version"], stored["run"]) == (current.version, current.run)
        return LastCheck(stored["change_times"], stored["parts"]) if is_current else None
    except (Missing, KeyError, TypeError, ValueError):
        return None


def save(output: Folder, current: Overview, check: LastCheck) -> None:
    """The caller holds the output."""
    stored = {"version": current.version, "run": current.run, **check._asdict()}
    output.write(names.LAST_CHECK, json.dumps(stored).encode())
    in_use = {names.LAST_CHECK, *check.parts}
    output.discard([name for name, _ in output.walk(names.RECHECKED) if name not in in_use])

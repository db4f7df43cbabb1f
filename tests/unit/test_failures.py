"""From a runner's report to a message. The cluster tests meet real reports; these cover the other shapes."""

import json

import kit
import pytest

from beam_pipeline import BuildError, StorageError
from beam_pipeline.pipeline.remote.failures import explained, most_telling

FRAMES = "\n\tat org.apache.flink.runtime.taskmanager.Task.run(Task.java:575)\n\t... 3 more\n"


def from_python(last_lines):
    return (
        f"org.apache.flink.runtime.JobException: Recovery is suppressed{FRAMES}"
        "Caused by: java.lang.RuntimeException: Error received from SDK harness for instruction 7: "
        'Traceback (most recent call last):\n  File "first.py", line 1, in f\n    f()\nKeyError: 1\n\n'
        "During handling of the above exception, another exception occurred:\n\n"
        'Traceback (most recent call last):\n  File "second.py", line 2, in g\n    g()\n    ^^^\n'
        f"{last_lines}\n{FRAMES}"
    )


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"errors": [text]})], ids=["plain", "in JSON"])
@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (from_python("MemoryError: no room [while running 'Write']"), "MemoryError: no room [while running 'Write']"),
        (
            f"a.b.Outer: failed{FRAMES}Caused by: a.b.Middle: x{FRAMES}"
            f"Caused by: a.B$Inner: java.io.IOException: Full{FRAMES}",
            "IOException: Full",
        ),
        (f"a.Outer{FRAMES}Caused by: java.lang.NullPointerException{FRAMES}", "NullPointerException"),
    ],
    ids=["python", "java", "no message"],
)
def test_the_root_cause_is_one_line(report, cause, wrap):
    error = explained("It failed", wrap(report))
    assert isinstance(error, BuildError) and str(error).splitlines()[:-1] == [f"It failed: {cause}"]


@pytest.mark.parametrize(
    ("cause", "advice"),
    [
        ("ModuleNotFoundError: No module named 'beam_pipeline'", "Install this package"),
        ("ModuleNotFoundError: No module named 'beam_pipeline.pipeline.new'", "another release"),
        ("AttributeError: Can't get attribute 'New' on <module 'beam_pipeline.pipeline.elements'>", "another release"),
        (
            "RuntimeError: Pipeline construction environment and pipeline runtime environment are not compatible",
            "Python",
        ),
    ],
)
def test_a_worker_that_cannot_load_the_graph_gets_advice(cause, advice):
    assert advice in str(explained("It failed", from_python(cause))).splitlines()[1]


def test_tasks_that_a_restart_interrupted_do_not_hide_its_cause():
    interrupted = f"java.lang.Exception: 'open()' failed{FRAMES}Caused by: java.lang.InterruptedException{FRAMES}"
    older, newer = from_python("OSError: busy"), from_python("MemoryError: no room")
    refusal = from_python("beam_pipeline.errors.BuildError: Another release")
    assert most_telling([interrupted, newer, older]) == newer
    assert most_telling([interrupted, newer, refusal]) == refusal
    assert most_telling([interrupted]) == interrupted and most_telling([]) == ""


def test_a_long_cause_is_cut_and_cannot_drive_a_terminal():
    first, _ = str(explained("It failed", f"\x1b[2J java.lang.IllegalArgumentException: {'a b ' * 900}")).splitlines()
    assert len(first) < 330 and first.startswith("It failed: \\x1b[2J IllegalArgumentException: a b")


@pytest.mark.parametrize(
    ("name", "kind"), [("errors.BuildError", BuildError), ("filesystems.folder.Missing", StorageError)]
)
def test_our_own_errors_keep_their_class_and_all_their_lines(name, kind):
    message = "Too many:\n  3 empty: 'a\\nb.jpg'"
    error = explained("It failed", from_python(f"beam_pipeline.{name}: {message} [while running 'Plan']"))
    assert (type(error), str(error)) == (kind, message)


def test_a_job_that_cannot_be_submitted_is_a_message_and_leaves_the_output_as_it_was(small, capsys):
    before = kit.snapshot(small.output)
    flags = ["--runner=FlinkRunner", "--environment_type=EXTERNAL", "--environment_config=localhost:1"]
    flags += ["--flink_job_server_jar=absent.jar"]
    status, _, message = kit.cli(capsys, "build", small.input, small.output, *flags)
    assert status == 1 and 'could not be submitted: Unable to parse jar URL "absent.jar"' in message
    status, _, message = kit.cli(capsys, "build", small.input, small.output, "--no-wait", *flags)
    assert status == 2 and "--no-wait needs a cluster" in message
    assert kit.snapshot(small.output) | {"work": False} == before | {"work": False}

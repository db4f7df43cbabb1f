"""A worker refuses a job of another release."""

import re
import shutil
import subprocess
import sys

import apache_beam as beam
import kit
import pytest
from apache_beam.internal import pickler
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2 as protos
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from beam_pipeline import BuildDataset, BuildError, __version__, release
from beam_pipeline.pipeline.flow.step_errors import our_errors
from beam_pipeline.pipeline.remote import same_release


@pytest.fixture
def copy(tmp_path):
    """Another installation of the package."""
    return shutil.copytree(
        kit.ROOT / "beam_pipeline", tmp_path / "beam_pipeline", ignore=shutil.ignore_patterns("__pycache__")
    )


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A graph as it goes to Flink, with a step of the user's own after the build."""
    folder = tmp_path_factory.mktemp("job")
    pipeline = beam.Pipeline(options=PipelineOptions(["--runner=FlinkRunner"]))
    build = BuildDataset(kit.make_classes(folder / "in", {"cat": 2}), folder / "out", split="train=0.5,val=0.5")
    _ = pipeline | build | "Own" >> beam.Map(print)
    return pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default()), folder / "out"


def functions(graph):
    """The pickled DoFn of each step, by the step's name. A few are built into Beam, and have none."""
    steps = [
        step for step in graph.components.transforms.values() if step.spec.urn == common_urns.primitives.PAR_DO.urn
    ]
    found = {step.unique_name: protos.ParDoPayload.FromString(step.spec.payload).do_fn.payload for step in steps}
    return {name: function for name, function in found.items() if function}


def test_the_identity_follows_the_source_and_nothing_else(copy):
    def shown():
        words = [sys.executable, "-S", "-m", "beam_pipeline", "--version"]  # -S leaves only the copy to be found
        return subprocess.check_output(words, cwd=copy.parent, text=True).split()[1]

    errors = copy / "errors.py"
    errors.write_bytes(errors.read_bytes().replace(b"\n", b"\r\n"))
    kit.put(copy, ".ipynb_checkpoints/errors-checkpoint.py", b"pass")
    assert shown() == release.identity() and re.fullmatch(rf"{__version__}\+[0-9a-f]{{12}}", release.identity())
    digests = {release.source_digest(copy)}
    for name in ("pipeline/graph.py", "report/report.html"):
        (copy / name).write_text((copy / name).read_text() + "\n")
        digests.add(release.source_digest(copy))
    assert len(digests) == 3


def test_every_step_of_the_build_refuses_another_release(job, monkeypatch):
    steps = functions(job[0])
    assert len(steps) > 60 and any("AnalyzeDataset" in name for name in steps)
    stored_again = pickler.dumps(pickler.loads(steps["BuildDataset/Build/Publish/Commit"]))
    monkeypatch.setattr(release, "identity", lambda: "9.0.0+abc")
    pickler.loads(steps.pop("Own"))[0].process("the user's own step runs")
    for function in (*steps.values(), stored_again):
        do_fn = pickler.loads(function)[0]
        for work in (do_fn.process, do_fn.finish_bundle):
            with pytest.raises(
                BuildError, match=re.escape(f"job has {same_release.RELEASE}, and a worker has 9.0.0+abc")
            ):
                work()


def test_the_job_stops_before_it_writes(job, monkeypatch):
    graph, output = job
    before = kit.snapshot(output)
    monkeypatch.setattr(release, "identity", lambda: "9.0.0+abc")
    with pytest.raises(BuildError, match="Install the same release"), our_errors():
        FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
    assert kit.snapshot(output) == before


def test_a_worker_that_has_no_check_of_its_own_refuses_too(job, copy):
    """It has other modules too. The job's first step needs none of them."""
    for folder in ("flow", "stages", "remote"):
        shutil.rmtree(copy / "pipeline" / folder)
    (copy / "build.py").write_text("build = BuildResult = None")
    program = """
import sys, pytest
sys.modules["beam_pipeline.release"] = None  # as if it were not there
from apache_beam.internal import pickler
from beam_pipeline import BuildError
first, second = sys.stdin.read().split()
print(pytest.raises(BuildError, pickler.loads(first)[0].process).value)
pickler.loads(second)
"""
    steps = functions(job[0])
    words = b" ".join(steps[f"BuildDataset/{name}"] for name in ("Name", "Build/Publish/Commit")).decode()
    worker = subprocess.run(
        [sys.executable, "-c", program], input=words, cwd=copy.parent, capture_output=True, text=True
    )
    reason = "a worker has an earlier one. Install the same release"
    assert reason in worker.stdout and reason in worker.stderr and "ModuleNotFoundError" in worker.stderr

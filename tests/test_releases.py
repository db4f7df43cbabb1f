"""A worker refuses a job of another release."""

import pickle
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
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.stages import open_output as opening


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
    for name in ("pipeline/writer.py", "report/report.html"):
        (copy / name).write_text((copy / name).read_text() + "\n")
        digests.add(release.source_digest(copy))
    assert len(digests) == 3


def test_every_step_of_the_build_refuses_another_release(job, monkeypatch):
    steps = functions(job[0])
    assert len(steps) > 60 and any("AnalyzeDataset" in name for name in steps)
    stored_again = pickler.dumps(pickler.loads(steps["BuildDataset/Build/Publish/Commit"]))
    monkeypatch.setattr(same_release, "RELEASE", "9.0.0+abc")
    pickler.loads(steps.pop("Own"))[0].process("the user's own step runs")
    for function in (*steps.values(), stored_again):
        do_fn = pickler.loads(function)[0]
        for work in (do_fn.process, do_fn.finish_bundle):
            with pytest.raises(
                BuildError, match=re.escape(f"job has {release.identity()}, and a worker has 9.0.0+abc")
            ):
                work()


def test_the_job_stops_before_it_writes(job, monkeypatch):
    graph, output = job
    before = kit.snapshot(output)
    monkeypatch.setattr(same_release, "RELEASE", "9.0.0+abc")
    with pytest.raises(BuildError, match="Install the same release"), our_errors():
        FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
    assert kit.snapshot(output) == before


def test_a_worker_that_has_no_check_of_its_own_refuses_too(job, copy):
    """It also lacks the second step's function, and then logs the reason before it fails to load that step."""
    for name in ("release.py", "pipeline/same_release.py", "pipeline/publishing.py"):
        (copy / name).unlink()
    program = """
import sys, pytest
from apache_beam.internal import pickler
from beam_pipeline import BuildError
first, second = sys.stdin.read().split()
print(pytest.raises(BuildError, pickler.loads(first)[0].process).value)
pickler.loads(second)
"""
    steps = functions(job[0])
    words = b" ".join(steps[f"BuildDataset/Build/{name}"] for name in ("OpenOutput/Name", "Publish/Commit")).decode()
    worker = subprocess.run(
        [sys.executable, "-c", program], input=words, cwd=copy.parent, capture_output=True, text=True
    )
    reason = "a worker has an earlier one. Install the same release"
    assert reason in worker.stdout and worker.stderr.count(reason) == 2 and "ModuleNotFoundError" in worker.stderr


def test_a_job_that_names_no_release_is_refused(tmp_path):
    request = Request.of(kit.make_classes(tmp_path / "in", {"cat": 1}), tmp_path / "out", {}, None)
    del vars(request)["release"]
    with pytest.raises(BuildError, match="The job has an earlier one"):
        opening._open("name", pickle.loads(pickle.dumps(request)))
    assert not (tmp_path / "out").exists()

"""One graph, executed more than once: as a template is, and as Flink does when it restarts a job."""

import gc
import threading

import apache_beam as beam
import kit
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment
from apache_beam.utils.shared import Shared
from in_memory import build

from beam_pipeline import BuildDataset, BuildError
from beam_pipeline.imaging.graph import encoder

FLINK = "--runner=FlinkRunner"


def graph(built, flags="", **options):
    pipeline = beam.Pipeline(None if flags else FnApiRunner(), PipelineOptions(flags.split()))
    _ = pipeline | BuildDataset(built.input, built.output, **options)
    return pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default())


def execute(stored):
    Shared().acquire(threading.Event)  # drops the model that the last run left cached in this process
    gc.collect()
    FnApiRunner().run_via_runner_api(stored, PipelineOptions([]))


def die_while_writing(stored):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(encoder, "encode", lambda *_: 1 / 0)
        execute(stored)


def test_a_stored_graph_finds_the_previous_version_when_it_runs_and_does_not_grow(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    stored = graph(built, **kit.SMALL_OPTIONS)
    for version, count in ((1, 4), (2, 300)):
        kit.make_classes(built.input, {f"class{version}": count})
        execute(stored)
        assert (built.manifest["version"], built.manifest["changes"]["added"]) == (version, count)
    assert graph(built, **kit.SMALL_OPTIONS).ByteSize() == pytest.approx(stored.ByteSize(), rel=0.01)


@pytest.mark.parametrize("flags", ["", f"{FLINK} --output_executable_path=job.jar"])
def test_two_executions_of_a_template_exclude_each_other(small, flags):
    stored = graph(small, flags, rebuild=True)
    die_while_writing(stored)
    with pytest.raises(BuildError, match="holds the lease"):
        execute(stored)


def test_a_launchs_restarts_share_its_lease_and_publish_once(small):
    launch = graph(small, FLINK, rebuild=True)
    die_while_writing(launch)
    with pytest.raises(BuildError, match="holds the lease"):
        execute(graph(small, FLINK, rebuild=True))
    for _ in range(2):  # the second stands for a restart just after the commit
        execute(launch)
        assert small.manifest["version"] == 2 and not (small.output / "lease.json").exists()


def test_a_refusal_frees_the_output_although_nobody_waits_for_the_job(small):
    stray = kit.put(small.input, "loose.jpg")
    with pytest.raises(BuildError, match="--loose-images"):
        execute(graph(small))
    stray.unlink()
    assert build(small.input, small.output).version == 1

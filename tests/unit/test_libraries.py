"""What the package takes from Beam beyond its documented interface. These fail when an upgrade changes that."""

import ast
import inspect
import re

import kit
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.portability.flink_uber_jar_job_server import FlinkBeamJob, FlinkUberJarJobServer

from beam_pipeline.cli import arguments
from beam_pipeline.pipeline.beam_options import BeamClients
from beam_pipeline.pipeline.remote import flink

NAMED_TUPLES = {"_replace", "_asdict", "_fields", "_make", "_field_defaults"}


def test_no_other_private_name_is_used():
    found = {
        node.attr
        for path in (kit.ROOT / "beam_pipeline").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and re.match("_[a-z]", node.attr)
        and ast.unparse(node.value) not in ("self", "cls", "other", "super()")
    }
    of_torch_and_lightning = {"_new_shared", "_checkpoint_connector", "_loaded_checkpoint"}  # frameworks/ runs these
    of_pillow = {"_mode"}  # documented for its plugins; builds/test_scans.py runs it
    of_beam = {"_jobs", "_flink_job_id", "_underlying_runner"}  # test_secrets.py runs the last
    of_google = {"_credentials"}  # system/test_quick_reads.py runs it
    assert found - NAMED_TUPLES == {"_exit", *of_pillow, *of_beam, *of_google, *of_torch_and_lightning}  # os._exit


def test_a_job_that_is_uploaded_to_flink_can_be_found():
    options = PipelineOptions(["--flink_master=127.0.0.1:1", "--flink_submit_uber_jar"])
    server = FlinkRunner().default_job_server(options)
    assert isinstance(server, FlinkUberJarJobServer) and flink.uploaded_job(server) is None
    assert "self._jobs[preparation_id] = self.create_beam_job(" in inspect.getsource(server.Prepare)
    assert "self._flink_job_id = " in inspect.getsource(FlinkBeamJob.run)
    assert "self.default_job_server(options)" in inspect.getsource(FlinkRunner.create_job_service)


def test_no_flag_of_beams_is_taken_for_a_misspelling_of_ours(monkeypatch):
    parsers = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    flags = [flag for action in parsers[0]._actions for flag in action.option_strings if flag != "--help"]
    assert len(flags) > 150 and "--labels" in flags
    monkeypatch.setattr("beam_pipeline.pipeline.flags._ask_beam", lambda *_: None)  # it would want proper values
    for flag in set(flags) - {"-h", "--label", "--direct_running_mode", "--direct_num_workers"}:
        assert arguments.parse(["build", "in", "out", f"{flag}=1"]).beam_args == [f"{flag}=1"]


def test_beams_options_reach_the_s3_client():
    flags = "--aws_region_name=eu-north-1 --aws_endpoint_url=http://127.0.0.1:1 --s3_endpoint_url=http://127.0.0.1:2"
    clients = BeamClients.of(PipelineOptions([*flags.split(), "--s3_access_key_id=id", "--s3_secret_access_key=key"]))
    client, credentials = clients.s3()
    assert credentials.get_frozen_credentials()[:2] == ("id", "key")
    assert (client.meta.region_name, client.meta.endpoint_url) == ("eu-north-1", "http://127.0.0.1:2")
    assert "Credential=id" in client.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": "key"})

"""Beam's options, and what the build takes from them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from apache_beam.options import pipeline_options as views
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.filesystems.objects import Clients, S3Access


def beam_options(arguments: Sequence[str], kind: type[PipelineOptions] = PipelineOptions) -> PipelineOptions:
    return kind([argument for argument in arguments if argument != "--"])


def is_template(options: PipelineOptions) -> bool:
    """Whether the graph is stored, to be executed later and perhaps many times: for Dataflow, or as a jar."""
    template = options.view_as(views.GoogleCloudOptions).template_location
    return bool(template or options.view_as(views.PortableOptions).output_executable_path)


@dataclass(frozen=True)
class BeamClients(Clients):
    """Clients that obey Beam's options, such as --s3_endpoint_url. A named secret is fetched where it is used."""

    options: str = "{}"  # JSON, so that it can be a key of a cache

    @classmethod
    def of(cls, options: PipelineOptions, impersonate: bool = True) -> Self:
        given: dict[str, Any] = {}
        for kind in (views.AwsOptions, views.S3Options, views.GoogleCloudOptions):
            given |= options.view_as(kind).get_all_options(drop_default=True, current_only=True)
        if not impersonate:
            given.pop("impersonate_service_account", None)
        return cls(options=json.dumps(given))

    def s3(self) -> S3Access:
        from apache_beam.io.aws.clients.client_options import get_client_kwargs

        options = self._parsed().view_as(views.S3Options)
        return self._s3_client(api_version=options.s3_api_version, **get_client_kwargs(options, views.S3Options))

    def gcs(self) -> Any:
        import google.auth
        from apache_beam.io.gcp.gcsio import create_storage_client
        from google.auth.exceptions import DefaultCredentialsError

        try:
            google.auth.default()
        except DefaultCredentialsError:  # Beam would look four more times, and sleep for half a minute in between
            return self._anonymous_gcs_client()
        return create_storage_client(self._parsed())

    def _parsed(self) -> PipelineOptions:
        return PipelineOptions([], **json.loads(self.options))

"""A user's pipeline with Beam's default runner: own_pipeline.py INPUT OUTPUT KEYWORDS_AS_JSON [Beam's options]"""

import json
import sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

import beam_pipeline


def main(source, output, keywords, *options):
    with beam.Pipeline(options=PipelineOptions(list(options))) as pipeline:
        build = beam_pipeline.BuildDataset(source, output, **json.loads(keywords))
        _ = pipeline | build | beam.Map(lambda version: print("version", version))
    print(type(pipeline.result).__module__)  # Beam falls back to another engine, quietly, if Prism does not start


if __name__ == "__main__":
    main(*sys.argv[1:])

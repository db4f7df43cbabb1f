import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="beam-pipeline",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "beam_pipeline/__init__.py").read_text(encoding="utf-8"))[0],
    description="Folders of labelled images of any size, as size-bucketed TFRecord shards and tf.data batches",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["beam_pipeline", "beam_pipeline.*"]),
    package_data={"beam_pipeline": ["py.typed"], "beam_pipeline.report": ["*.html", "*.css"]},
    install_requires=[
        "apache-beam[gcp,aws]>=2.78,<3",
        "boto3>=1.35.2,<2",  # the first whose put_object takes IfNoneMatch
        "tensorflow>=2.21,<2.22",
        "tensorflow-transform>=1.21,<1.22",
        "numpy>=2,<3",
        "pyarrow>=19",
        "pandas>=2.2.2,<3",  # in a notebook Beam always loads its DataFrame API, which fails on pandas 3
        "pillow>=13,<14",
        "pillow-heif>=1.9,<2",
        "simplejpeg>=1.9,<2",
        "protobuf>=4.25",
        "cloudpickle>=3,<4",
        "obstore>=0.12,<1",
        "inflate64>=1.0.4,<2",
        "google-crc32c>=1.5,<2",
        "pathspec>=1,<2",
        "msgspec>=0.19,<1",
        "pyyaml>=6,<7",
        "pycocotools>=2.0.8,<3",
        "python-calamine>=0.11,<1",  # it refuses a sheet whose cells lie so far apart that it would fill the memory
        "regex>=2024.4",
        "webencodings>=0.5,<1",
        "zstandard>=0.18,<1",
        "jinja2>=3.1,<4",
        "rich>=13",
    ],
    entry_points={"console_scripts": ["beam-pipeline = beam_pipeline.cli.main:run"]},
)

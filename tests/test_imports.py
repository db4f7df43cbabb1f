"""Who may import what."""

import ast
import subprocess
import sys

import kit
import pytest

PACKAGE = kit.ROOT / "beam_pipeline"
STAGES = (
    "opening",
    "listing",
    "probing",
    "labelling",
    "splitting",
    "bucketing",
    "writing",
    "analysis",
    "summarizing",
    "publishing",
)
FORBIDDEN = {
    "format": (
        "apache_beam",
        "tensorflow",
        "PIL",
        "beam_pipeline.imaging",
        "beam_pipeline.planning",
        "beam_pipeline.pipeline",
    ),
    "imaging": ("apache_beam", "tensorflow_transform", "beam_pipeline.pipeline", "beam_pipeline.reader"),
    "planning": ("apache_beam", "tensorflow", "PIL", "beam_pipeline.pipeline", "beam_pipeline.reader"),
    "reader": ("apache_beam", "tensorflow_transform", "PIL", "beam_pipeline.pipeline"),
    "report": ("apache_beam", "beam_pipeline.pipeline"),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names)


def run_without(modules, code):
    """Importing a module that is None in sys.modules fails, as if it were not installed."""
    program = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n{code}"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_layers(layer):
    found = [(path.name, name) for path in (PACKAGE / layer).glob("*.py") for name in imports(path)]
    assert found and not [item for item in found if item[1].startswith(FORBIDDEN[layer])]


def test_stages_do_not_import_one_another():
    stages = tuple(f"beam_pipeline.pipeline.{name}" for name in STAGES)
    assert not [
        name for stage in STAGES for name in imports(PACKAGE / f"pipeline/{stage}.py") if name.startswith(stages)
    ]


def test_the_reader_needs_only_tensorflow(small):
    absent = [
        "apache_beam",
        "tensorflow_transform",
        "PIL",
        "pillow_heif",
        "pyarrow",
        "pandas",
        "google_crc32c",
        "jinja2",
    ]
    code = (
        f"from beam_pipeline.reader import *; print(len(list(open_dataset({str(small.output)!r}).batches('val', 1))))"
    )
    result = run_without(absent, code)
    assert result.stdout == "6\n", result.stderr


@pytest.mark.parametrize(
    ("words", "status", "also_absent"),
    [
        ("build --help", 0, ["numpy"]),
        ("build {input} {output} --resolutoin=3", 2, ["numpy"]),
        ("build {input} {output} --resolution=128", 2, ["numpy"]),
        ("build {input} {output}", 0, ["numpy"]),
        ("info {output}", 0, ["numpy"]),
        ("verify {output}", 0, []),
        ("plan {input}", 0, []),
    ],
)
def test_quick_commands_load_nothing_heavy(small, words, status, also_absent):
    arguments = [word.format(**vars(small)) for word in words.split()]
    report = f"print([name for name in {['tensorflow', 'apache_beam', *also_absent]} if name in sys.modules])"
    code = f"from beam_pipeline.cli.main import main\ntry: sys.exit(main({arguments}))\nfinally: {report}"
    result = run_without([], code)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (status, "[]"), result.stderr

"""Who may import what."""

import ast
import subprocess
import sys

import kit
import pytest

PACKAGE = kit.ROOT / "beam_pipeline"
STAGES = "opening listing previous headers joining labels duplicates splits buckets sharding measuring writing".split()
STAGES += ["annotating", "analysis", "summarizing", "publishing"]
# A package may import those that come before it, and so no two import each other.
ORDER = [
    "filesystems",
    "format",
    "sources",
    "imaging",
    "planning",
    "reader",
    "report",
    "pipeline",
    "build",
    "plan",
    "cli",
]
SHARED = [
    "errors",
    "text",
    "settings",
    "label_options",
    "tally",
    "process",
    "progress",
    "machine",
    "credentials",
    "release",
]  # these import no package
BEAM = ("apache_beam", "tensorflow_transform", "tfx_bsl")
FORBIDDEN = {
    "filesystems": (*BEAM, "tensorflow", "PIL"),
    "format": (*BEAM, "tensorflow", "PIL"),
    "sources": (*BEAM, "tensorflow", "PIL"),
    "imaging": BEAM,
    "planning": (*BEAM, "tensorflow", "PIL"),
    "reader": (*BEAM, "beam_pipeline.sources", "beam_pipeline.planning"),
    "report": (*BEAM, "beam_pipeline.reader"),
    "pipeline": ("beam_pipeline.reader",),
    "cli": BEAM,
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
    found = [(path.name, name) for path in (PACKAGE / layer).rglob("*.py") for name in imports(path)]
    assert found and not [item for item in found if item[1].startswith(FORBIDDEN[layer])]


def test_the_reader_keeps_each_framework_to_its_own_modules():
    def users(library):
        paths = (PACKAGE / "reader").rglob("*.py")
        return {path for path in paths if any(name.partition(".")[0] == library for name in imports(path))}

    assert {path.parent.name for path in users("tensorflow") - {PACKAGE / "reader/dataset.py"}} == {"tfdata"}
    assert {path.name for path in users("torch")} == {"pytorch.py", "device.py", "collating.py"}
    assert {path.name for path in users("PIL") if path.parent.name != "examples"} == {"pytorch.py"}  # for transforms
    assert not any(map(users, ("accelerate", "lightning", "transformers")))


def test_the_layout():
    assert {path.stem for path in PACKAGE.glob("[a-z]*")} - {"py"} == {*ORDER, *SHARED}
    for path in PACKAGE.rglob("[a-z]*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imports(path) if name.startswith("beam_pipeline.")}
        allowed = ORDER[: ORDER.index(own) + 1] if own in ORDER else []
        assert used <= {*allowed, *SHARED, "__version__"}, path


def test_planning_runs_on_numpy_alone():
    modules = [f"beam_pipeline.planning.{path.stem}" for path in (PACKAGE / "planning").glob("[a-z]*.py")]
    result = run_without([*BEAM, "tensorflow", "PIL", "pyarrow"], f"import {', '.join(modules)}")
    assert result.returncode == 0, result.stderr


def test_a_clerk_can_run_the_stages_without_beam_or_tensorflow():
    modules = [f"beam_pipeline.pipeline.{name}" for name in {*STAGES, "head_start"} - {"opening", "analysis"}]
    result = run_without([*BEAM, "tensorflow"], f"import {', '.join(modules)}")
    assert result.returncode == 0, result.stderr


def test_stages_do_not_import_one_another():
    stages = tuple(f"beam_pipeline.pipeline.{name}" for name in STAGES)
    found = [name for stage in STAGES for name in imports(PACKAGE / f"pipeline/{stage}.py")]
    assert not [name for name in found if name.startswith(stages)]


def test_the_package_loads_with_the_standard_library_alone():
    words = [sys.executable, "-S", "-c", "import beam_pipeline"]  # -S leaves out every installed library
    result = subprocess.run(words, cwd=kit.ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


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
        "pathspec",
        "msgspec",
        "yaml",
        "simplejpeg",
        "cloudpickle",
    ]
    code = (
        f"from beam_pipeline.reader import *; print(len(list(open_dataset({str(small.output)!r}).batches('val', 1))))"
    )
    result = run_without(absent, code)
    assert result.stdout == "6\n", result.stderr


def test_the_loader_loads_no_framework(small):
    code = f"""
from beam_pipeline.reader import open_dataset
data = open_dataset({str(small.output)!r})
print(data.steps("val", 1), len(list(data.loader("val", 1))), len(list(data.examples("val"))))
print({{"tensorflow", "torch", "pyarrow"}} & sys.modules.keys())
"""
    result = run_without([], code)
    assert result.stdout == "6 6 6\nset()\n", result.stderr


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
def test_quick_commands_load_nothing_heavy(small_original, words, status, also_absent):
    folders = {"input": small_original / "images", "output": small_original / "dataset"}  # a copy's files would be new
    arguments = [word.format(**folders) for word in words.split()]
    report = f"print([name for name in {['tensorflow', 'apache_beam', *also_absent]} if name in sys.modules])"
    code = f"from beam_pipeline.cli.main import main\ntry: sys.exit(main({arguments}))\nfinally: {report}"
    result = run_without([], code)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (status, "[]"), result.stderr

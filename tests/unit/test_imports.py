"""Who may import what."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter

import kit
import pytest

PACKAGE = kit.ROOT / "beam_pipeline"
# A package may import those that come before it, and so no two import each other.
ORDER = "filesystems targets options format sources imaging planning reader report pipeline build plan cli".split()
SHARED = "errors text tally process progress machine credentials release".split()  # these import no package
BEAM = ("apache_beam", "tensorflow_transform", "tfx_bsl")
FORBIDDEN = {
    "filesystems": (*BEAM, "tensorflow", "PIL"),
    "targets": (*BEAM, "tensorflow", "PIL", "numpy"),
    "options": (*BEAM, "tensorflow", "PIL", "numpy"),
    "imaging/decoding": ("tensorflow",),
    "imaging/graph": ("PIL",),
    "pipeline/stages": (
        *BEAM,
        "beam_pipeline.pipeline.stages",
        "beam_pipeline.pipeline.local",
        "beam_pipeline.pipeline.remote",
    ),
    "pipeline/flow": tuple(f"beam_pipeline.{name}" for name in ORDER if name != "pipeline"),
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
    """Without those that only a type checker makes."""
    statements = ast.parse(path.read_text()).body
    run = (it for it in statements if not (isinstance(it, ast.If) and ast.unparse(it.test) == "TYPE_CHECKING"))
    for node in (node for statement in run for node in ast.walk(statement)):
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

    assert {path.parent.name for path in users("tensorflow")} == {"tfdata"}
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


def module_name(path):
    return ".".join(path.relative_to(kit.ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count too."""
    modules, graph = {module_name(path): path for path in PACKAGE.rglob("*.py")}, {}
    for module, path in modules.items():
        graph[module] = {
            name if name in modules else name.rpartition(".")[0] for name in imports(path)
        } & modules.keys()
        graph[module].discard(module)  # a function that is pickled with its code imports its own module
    graph["beam_pipeline.release"].remove("beam_pipeline")  # for the version number
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(modules)


def test_the_rest_of_the_package_uses_one_function_of_the_local_run():
    outside = (path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE / "pipeline/local")
    used = {(path.name, name) for path in outside for name in imports(path) if ".pipeline.local" in name}
    assert used == {("build.py", "beam_pipeline.pipeline.local")}


def test_each_module_of_stages_declares_one_stage_which_the_graph_applies():
    graph, paths = (PACKAGE / "pipeline/graph.py").read_text(), list(PACKAGE.glob("pipeline/stages/[a-z]*.py"))
    for path in paths:
        (name,) = re.findall(r"^@stage\ndef (\w+)", path.read_text(), re.MULTILINE)
        assert f"| {name}(" in graph
    assert len(paths) == len(set(re.findall(r"\| ([A-Z]\w+)\(", graph))) > 10


def test_the_graph_loads_without_beam_or_tensorflow():
    result = run_without([*BEAM, "tensorflow"], "import beam_pipeline.pipeline.graph, beam_pipeline.pipeline.local")
    assert result.returncode == 0, result.stderr


def test_no_folder_has_over_30_modules_and_no_two_classes_share_a_name():
    paths = list(PACKAGE.rglob("*.py"))
    assert max(Counter(path.parent for path in paths).values()) <= 30
    names = Counter(name for path in paths for name in re.findall(r"^class (\w+)", path.read_text(), re.MULTILINE))
    assert names and not [name for name, count in names.items() if count > 1]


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

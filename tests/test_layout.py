"""What keeps the tree readable. `lint-imports` checks that packages import downward."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import grimp

from nextclick.engine.strategies import STRATEGIES

ROOT = Path(__file__).parent.parent
SOURCE = [path for folder in ("models", "streams") for path in (ROOT / folder).rglob("*.py")]


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("nextclick", "nextclick_models", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) == len(imports) > 100


def test_no_class_name_is_used_twice():
    nodes = (node for path in SOURCE for node in ast.walk(ast.parse(path.read_text())))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_engine_names_no_optional_strategy():
    """The migration must, as format 1 stored them."""
    paths = [
        path for path in SOURCE if "engine" in path.relative_to(ROOT).parts and path.name != "format_1.py"
    ]
    quoted = {word for path in paths for word in re.findall(r'"(\w+)"', path.read_text())}
    assert quoted & set(STRATEGIES.paths) <= {"history", "bought_together"}  # also built-in sources


def test_each_folder_of_tests_mirrors_a_package():
    tests, others = ROOT / "tests", {".", "deploy", "fuzz", "packaging", "soak", "stored"}
    for folder in {path.parent.relative_to(tests) for path in tests.rglob("test_*.py")}:
        package = ROOT / "streams/nextclick" / folder
        if folder.parts[:1] == ("models",):
            package = ROOT.joinpath("models/nextclick_models", *folder.parts[1:])
        assert str(folder) in others or package.is_dir(), folder

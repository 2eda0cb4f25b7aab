import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "emdcli"
LIBRARY_NAMES = {"forward", "backward", "step", "error", "checkpoint", "close", "main"}
"""Dictated by torch, argparse, submitit, contextlib and the console entry point."""


def list_function_names():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef):
                is_property = any("property" in ast.unparse(item) for item in node.decorator_list)
                if not (is_property or node.name.endswith("__") or node.name in LIBRARY_NAMES):
                    yield node.name.strip("_")


def test_under_a_tenth_of_functions_have_a_one_word_name():
    names = list(list_function_names())
    one_word_names = [name for name in names if "_" not in name]
    assert len(one_word_names) < 0.1 * len(names), sorted(one_word_names)

"""What import-linter cannot see."""

import ast
from pathlib import Path

import nova_fairshare


def test_a_packages_own_module_holds_only_a_docstring():
    """An import there would run with every module of the folder, and could close a loop unseen."""
    for path in Path(nova_fairshare.__file__).parent.rglob("__init__.py"):
        module = ast.parse(path.read_text())
        assert len(module.body) == bool(ast.get_docstring(module)), path

"""The part of a module that defines some names. It can be imported without running the script that it stood in."""

import ast
import importlib.util
import inspect
from types import ModuleType


def names_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return set()
    stored = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored.union(*(names_bound(node) for node in ast.iter_child_nodes(statement) if isinstance(node, ast.stmt)))


def names_read(statement: ast.stmt) -> set[str]:
    """A function's own variables are left out, since the script may have globals of the same names."""
    names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    own = {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
    own |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return {node.id for node in names} - own


def text_of(statement: ast.stmt, lines: list[str], module: ModuleType) -> str:
    if isinstance(statement, ast.ImportFrom) and statement.level > 0:
        origin = importlib.util.resolve_name("." * statement.level + (statement.module or ""), module.__package__)
        return ast.unparse(ast.ImportFrom(origin, statement.names, 0)) + "\n"
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
    text = "".join(lines[first - 1 : statement.end_lineno])
    return f"\n\n{text}" if isinstance(statement, ast.FunctionDef | ast.ClassDef) else text


def excerpt(module: ModuleType, names: set[str]) -> str:
    """The top-level statements that define `names`, and all that those need. An OSError if there is no such source."""
    source = inspect.getsource(module)
    statements = ast.parse(source).body
    if absent := names.difference(*map(names_bound, statements)):
        raise OSError(f"{', '.join(sorted(absent))} is not defined at the top level of {module.__name__}")
    needed = names | {"*", "annotations"}
    while True:
        kept = [statement for statement in statements if names_bound(statement) & needed]
        more = needed.union(*map(names_read, kept))
        if more == needed:
            return "".join(text_of(statement, source.splitlines(keepends=True), module) for statement in kept)
        needed = more

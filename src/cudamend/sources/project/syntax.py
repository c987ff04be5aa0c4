"""The Python that a module needs in order to be imported at all, whatever its project's recipes say."""

import ast
from collections.abc import Iterator, Sequence

from cudamend.model.version import Version

_GENERIC = ("list", "dict", "tuple", "set", "frozenset", "type")
_PLAIN = ("int", "float", "str", "bool", "bytes", *_GENERIC)


def least_python(tree: ast.Module) -> tuple[Version, int] | None:
    """Return the release, and the first line that needs it. None is for code that 3.8 takes, as far as is known."""
    needs = [("3.10", node.lineno) for node in ast.walk(tree) if isinstance(node, ast.Match)]
    futures = (node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__")
    if all(one.name != "annotations" for node in futures for one in node.names):
        for node in (part for annotation in _evaluated(tree.body) for part in ast.walk(annotation)):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
                if _is_type(node.left) or _is_type(node.right):
                    needs.append(("3.10", node.lineno))
            elif isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name) and node.value.id in _GENERIC:
                needs.append(("3.9", node.lineno))
    found = ((Version(release), line) for release, line in sorted(needs, key=lambda one: one[1]))
    return max(found, key=lambda one: one[0], default=None)


def _evaluated(body: Sequence[ast.stmt]) -> Iterator[ast.expr]:
    """Yield the annotations that are surely evaluated as the module is imported."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _evaluated(node.body)
        elif isinstance(node, ast.AnnAssign):
            yield node.annotation
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            arguments = (one.annotation for one in ast.walk(node.args) if isinstance(one, ast.arg))
            yield from filter(None, (*arguments, node.returns))


def _is_type(node: ast.expr) -> bool:
    return (isinstance(node, ast.Constant) and node.value is None) or (isinstance(node, ast.Name) and node.id in _PLAIN)

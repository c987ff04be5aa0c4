"""What the statements of one module or class bind, and by which means it could gain other names."""

import ast
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

When = Literal["always", "sometimes", "for-types"]
Function = ast.FunctionDef | ast.AsyncFunctionDef


class Binding(NamedTuple):
    node: ast.stmt
    when: When
    source: str = ""  # the module that an import names
    original: str = ""  # the name in that module


def bindings(body: Sequence[ast.stmt], package: str = "") -> dict[str, list[Binding]]:
    """Return the bindings of each name, in order. Star imports stand under "*". Relative ones start at `package`."""
    found: dict[str, list[Binding]] = {}
    for node, when in statements(body):
        if isinstance(node, ast.Delete):
            for name in (target.id for target in node.targets if isinstance(target, ast.Name)):
                kept = found.get(name, []) if when != "always" else []
                found[name] = [binding._replace(when="sometimes") for binding in kept]
        for name, source, original in _bound_by(node, package):
            found.setdefault(name, []).append(Binding(node, when, source, original))
    return {name: ways for name, ways in found.items() if ways}


def statements(body: Sequence[ast.stmt], when: When = "always") -> Iterator[tuple[ast.stmt, When]]:
    for node in body:
        yield node, when
        if not isinstance(node, Function | ast.ClassDef):
            inner: When = "sometimes" if when == "always" else when
            for_types = isinstance(node, ast.If) and dotted(node.test).endswith("TYPE_CHECKING")
            yield from statements(getattr(node, "body", []), "for-types" if for_types else inner)
            branches = (*getattr(node, "handlers", []), *getattr(node, "cases", []))
            for block in (*(one.body for one in branches), getattr(node, "orelse", []), getattr(node, "finalbody", [])):
                yield from statements(block, inner)


def _bound_by(node: ast.stmt, package: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(node, Function | ast.ClassDef):
        yield node.name, "", ""
    elif isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, ""
    elif isinstance(node, ast.ImportFrom):
        yield from ((alias.asname or alias.name, imported_from(node, package), alias.name) for alias in node.names)
    else:
        items = (item.optional_vars for item in getattr(node, "items", []))
        targets = [*getattr(node, "targets", []), getattr(node, "target", None), getattr(node, "name", None), *items]
        for part in (part for target in targets if isinstance(target, ast.AST) for part in ast.walk(target)):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                yield part.id, "", ""


def imported_from(node: ast.ImportFrom, package: str) -> str:
    start = package.rsplit(".", node.level - 1)[0] if node.level else ""
    return ".".join(filter(None, (start, node.module)))


def dotted(node: ast.AST) -> str:
    """Return "a.b" for the expressions a.b and a.b[T], and nothing for any other kind."""
    if isinstance(node, ast.Subscript):
        return dotted(node.value)
    if isinstance(node, ast.Attribute):
        return f"{start}.{node.attr}" if (start := dotted(node.value)) else ""
    return node.id if isinstance(node, ast.Name) else ""


def strings(node: ast.AST) -> set[str]:
    return {part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str)}


def exported(names: dict[str, list[Binding]]) -> set[str] | None:
    """Return the module's __all__ if that is one plain list."""
    ways = names.get("__all__", [])
    value = getattr(ways[0].node, "value", None) if len(ways) == 1 else None
    plain = isinstance(value, ast.List | ast.Tuple) and all(isinstance(one, ast.Constant) for one in value.elts)
    return strings(value) if value and plain else None


def replaces_itself(tree: ast.Module) -> bool:
    """Whether the module puts another object into sys.modules, as lazy modules do."""
    assignments = (node for node, _ in statements(tree.body) if isinstance(node, ast.Assign))
    return any(
        dotted(target).endswith(("sys.modules", ".__class__")) for node in assignments for target in node.targets
    )


def declared_global(tree: ast.Module) -> set[str]:
    return {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}


def writes_own_names(tree: ast.Module) -> bool:
    """Whether the module computes names for itself, through globals(), setattr() or exec()."""
    for statement in tree.body:
        if isinstance(statement, ast.ClassDef) or getattr(statement, "name", "") in ("__getattr__", "__dir__"):
            continue
        signs = ("globals",) if isinstance(statement, Function) else ("globals", "vars", "locals", "exec", "setattr")
        nodes = list(ast.walk(statement))
        # Lazy modules pass globals()["__file__"] on, which only reads.
        read = {node.value for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)}
        calls = (node for node in nodes if isinstance(node, ast.Call) and node not in read)
        if any(dotted(call.func) in signs or dotted(call.func).endswith("__dict__.update") for call in calls):
            return True
    return False


def in_lazy_table(tree: ast.Module, name: str) -> bool:
    """Whether the name stands in a list under a module's name, which is how lazy modules list what they offer."""
    tables = (node for node in ast.walk(tree) if isinstance(node, ast.Dict))
    rows = (row for table in tables for row in table.values if isinstance(row, ast.List | ast.Set))
    return any(name in strings(row) for row in rows)


def answer_of_getattr(function: Function, name: str) -> bool | None:
    """Return whether a __getattr__ gives this name, if it has a branch that tests for it."""
    for node in ast.walk(function):
        if isinstance(node, ast.If) and isinstance(test := node.test, ast.Compare) and name in strings(test):
            last = node.body[-1]
            if isinstance(test.ops[0], ast.Eq | ast.In) and isinstance(last, ast.Return | ast.Raise):
                return isinstance(last, ast.Return)
    return None


def passes_on(function: Function) -> bool:
    """Whether a __getattr__ can return something for a name that it has not compared with a list of its own."""

    def returns(node: ast.AST) -> bool:
        test = node.test if isinstance(node, ast.If) else None
        if isinstance(node, ast.If) and isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq | ast.In):
            return any(map(returns, node.orelse))
        return isinstance(node, ast.Return) or any(map(returns, ast.iter_child_nodes(node)))

    return returns(function)

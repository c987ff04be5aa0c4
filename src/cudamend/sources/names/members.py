"""Looks for an attribute in a class and its bases, and for a parameter in a function."""

import ast

from cudamend.model.failure import Missing, Presence
from cudamend.sources.names import scope
from cudamend.sources.names.modules import Definition, Modules, best
from cudamend.sources.names.scope import Function

_PLAIN_BASES = ("object", "Generic", "Protocol", "ABC")
_PLAIN_DECORATORS = ("staticmethod", "classmethod", "dataclass", "final", "abstractmethod", "override")
_MOST_BASES = 40


def presence(modules: Modules, sought: Missing, module: str) -> Presence | None:
    """Return what the files say of a name, or None if they cannot tell. `module` is where its owner is defined."""
    if sought.kind == "module":
        return modules.has_module(sought.path)
    if sought.kind == "name":
        return modules.has_name(sought.owner, sought.name) or modules.in_lazy_package(sought.owner, sought.name)
    outer, _, method = sought.owner.partition(".")
    # Another release may define it in another file, and still offer it at the top.
    places = (modules.load(name) for name in (module, module.partition(".")[0]))
    found = next(filter(None, (modules.definition(place, outer) for place in places)), None)
    if found is None or sought.kind == "signature":
        return None
    if sought.kind == "attribute":
        return best(_in_class(one.node, sought.name) if one else None for one in _lineage(modules, found))
    if not isinstance(found.node, ast.ClassDef):
        return _in_parameters(found.node, sought.name)
    return _in_method(_lineage(modules, found), method or "__init__", sought.name)


def _lineage(modules: Modules, start: Definition) -> list[Definition | None]:
    """Return a class and its bases, nearest first, with None for a base that cannot be followed."""
    found: list[Definition | None] = [start]
    for one in found:
        if one and isinstance(one.node, ast.ClassDef):
            bases = [name for name in map(scope.dotted, one.node.bases) if name.split(".")[-1] not in _PLAIN_BASES]
            known = (modules.definition(one.module, name) if len(found) < _MOST_BASES else None for name in bases)
            found += [base for base in known if base not in found]
    return found


def _in_class(node: ast.ClassDef | Function, name: str) -> Presence | None:
    names = scope.bindings(node.body)
    ways = names.get(name, [])
    # A property can raise AttributeError itself, and a bare annotation binds nothing.
    plain = (way for way in ways if getattr(way.node, "value", True) and not _is_wrapped(way.node))
    if any(way.when == "always" for way in plain):
        return "has"
    parts = list(ast.walk(node))
    stored = (part.attr for part in parts if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store))
    if ways or name in stored:
        return "perhaps"
    computes = any(scope.dotted(part).endswith(("setattr", "__setattr__", "__dict__")) for part in parts)
    is_open = computes or names.keys() & {"__getattr__", "__getattribute__"} or _is_wrapped(node)
    return None if is_open or isinstance(node, Function) else "lacks"


def _is_wrapped(node: ast.stmt) -> bool:
    """Whether a decorator may have changed what the definition says."""
    used = (one.func if isinstance(one, ast.Call) else one for one in getattr(node, "decorator_list", ()))
    return any(scope.dotted(one).split(".")[-1] not in _PLAIN_DECORATORS for one in used)


def _in_method(lineage: list[Definition | None], method: str, name: str) -> Presence | None:
    for one in lineage:
        if one is None:
            return None
        names = scope.bindings(one.node.body)
        if method in names:
            node = names[method][-1].node  # overloads stand before the real one
            return _in_parameters(node, name) if isinstance(node, Function) else None
        if method == "__init__" and one.node.decorator_list and name in names:
            return "has"  # a dataclass's field
    classes = (one.node for one in lineage if one)
    dataclass = any("dataclass" in ast.unparse(mark) for node in classes for mark in node.decorator_list)
    return "lacks" if dataclass and method == "__init__" else None


def _in_parameters(function: Function, name: str) -> Presence | None:
    arguments = function.args
    if name in (one.arg for one in (*arguments.args, *arguments.kwonlyargs)):
        return "has"
    if any(name in scope.strings(mark) for mark in function.decorator_list):
        return "perhaps"  # a decorator that accepts a former name
    if arguments.kwarg:
        return "perhaps" if name in scope.strings(function) else None
    return "lacks"

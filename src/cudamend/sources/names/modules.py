"""Looks for a module, for a name in a module, and for the definition that a name leads to."""

import ast
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from cudamend.model.failure import Presence
from cudamend.sources.names import scope
from cudamend.sources.names.files import Files, parsed
from cudamend.sources.names.scope import Binding, Function

_MODULES_PARSED = 300
_DEEPEST = 12


class Module(NamedTuple):
    name: str
    file: str
    tree: ast.Module
    names: dict[str, list[Binding]]


class Definition(NamedTuple):
    module: Module
    node: ast.ClassDef | Function


def best(answers: Iterable[Presence | None]) -> Presence | None:
    """Join the answers of several places in which a name may be. None means that a place cannot tell."""
    found = set(answers)
    order: tuple[Presence | None, ...] = ("has", "perhaps", None)
    return next((answer for answer in order if answer in found), "lacks")


class Modules:
    def __init__(self, files: Files) -> None:
        self.files, self._names_in = files, cache(files.names_in)
        self._globals, self._writes_own_names = cache(scope.declared_global), cache(scope.writes_own_names)
        self._parsed: dict[str, Module | None] = {}

    def file_of(self, module: str) -> str | None:
        """Return the file that Python would load, which may be a compiled one."""
        path = module.replace(".", "/")
        folder, _, last = path.rpartition("/")
        for parent, stem in ((path, "__init__"), (folder, last)):
            own = [name for name in self._names_in(parent) if name.startswith(f"{stem}.")]
            for ending in ((".py",), (".so", ".pyd", ".pyc")):
                if found := next((name for name in sorted(own) if name.endswith(ending)), None):
                    return f"{parent}/{found}".lstrip("/")
        return None

    def exists(self, module: str) -> bool:
        return bool(self.file_of(module) or self._names_in(module.replace(".", "/")) - {"__pycache__"})

    def load(self, name: str, stub: bool = False) -> Module | None:
        file = self.file_of(name) or ""
        file = f"{file.partition('.')[0]}.pyi" if file and stub else file
        if file not in self._parsed and file.endswith((".py", ".pyi")) and len(self._parsed) < _MODULES_PARSED:
            tree = parsed(self.files.read(file))
            package = name if "/__init__." in file else name.rpartition(".")[0]
            self._parsed[file] = Module(name, file, tree, scope.bindings(tree.body, package)) if tree else None
        return self._parsed.get(file)

    def has_module(self, name: str) -> Presence | None:
        if self.exists(name):
            return "has"
        parent = name.rpartition(".")[0]
        if not parent:
            return None  # an import hook may find it, or it may lie beside the program
        if not self.exists(parent):
            return self.has_module(parent)
        source = self.files.read(self.file_of(parent) or "")
        redirects = source is None or any(sign in source for sign in (b"meta_path", b"__path__", b"sys.modules["))
        return None if redirects else "lacks"

    def has_name(self, owner: str, name: str, seen: tuple[str, ...] = ()) -> Presence | None:
        module = self.load(owner)
        if module is None:
            if self.file_of(owner):  # compiled; a stub may list less than there is
                stub = self.load(owner, stub=True)
                return "has" if stub and name in stub.names else self._in_stub_folder(owner, name)
            return None if seen or self.exists(owner) else self.has_module(owner)
        whens = {binding.when for binding in module.names.get(name, ())}
        if "always" in whens:
            return "has"
        lazy = "__getattr__" in module.names or scope.replaces_itself(module.tree)
        declared = name in self._globals(module.tree)
        # A submodule is an attribute only once something has imported it.
        conditional = "sometimes" in whens or declared or self.exists(f"{owner}.{name}")
        answers: list[Presence | None] = ["perhaps" if conditional else "lacks"]
        answers += [self._by_star(star, name, (*seen, owner)) for star in self._stars(module, lazy)]
        answers += [self._lazily(module, name)] if lazy else []
        return best([*answers, None] if self._writes_own_names(module.tree) else answers)

    def _in_stub_folder(self, owner: str, name: str) -> Presence | None:
        """Look in a folder of stubs beside a compiled module. Those serve all builds, so one may list too much."""
        source = self.files.read(f"{owner.replace('.', '/')}/__init__.pyi") or b""
        return "perhaps" if re.search(rf"(?m)^(?:def |class )?{name}[(:]".encode(), source) else None

    def _stars(self, module: Module, lazy: bool) -> list[Binding]:
        return [star for star in module.names.get("*", ()) if lazy or star.when != "for-types"]

    def _by_star(self, star: Binding, name: str, seen: tuple[str, ...]) -> Presence | None:
        # Nothing runs an import for type checkers, so one of the package's own may name a module that is not there.
        is_own = star.source.partition(".")[0] == seen[-1].partition(".")[0]
        if star.source in seen or (star.when == "for-types" and is_own and not self.exists(star.source)):
            return "lacks"
        source = self.load(star.source)
        listed = scope.exported(source.names) if source else None
        if source and listed is not None and name not in listed and name not in scope.strings(source.tree):
            grows = any(scope.dotted(node).startswith("__all__.") for node in ast.walk(source.tree))
            if not grows:
                return "lacks"
        found = self.has_name(star.source, name, seen) if len(seen) < _DEEPEST else None
        unsure = star.when == "sometimes" or (name not in listed if listed is not None else name.startswith("_"))
        return "perhaps" if found == "has" and unsure else found

    def _lazily(self, module: Module, name: str) -> Presence | None:
        """Return what the module's __getattr__, or the lazy object that replaces the module, gives for the name."""
        getter = next((binding.node for binding in module.names.get("__getattr__", ())), None)
        if isinstance(getter, Function) and (answer := scope.answer_of_getattr(getter, name)) is not None:
            return "has" if answer else "lacks"
        stub = self.load(module.name, stub=True)
        for_types = {one for one, ways in module.names.items() if any(way.when == "for-types" for way in ways)}
        if name in for_types or (stub and name in stub.names) or scope.in_lazy_table(module.tree, name):
            return "has"
        if name in scope.strings(module.tree):
            return None  # it may be in a table of moved names, or in one of removed names
        if isinstance(getter, Function):
            return None if scope.passes_on(getter) else "lacks"
        return "lacks" if for_types or stub else None

    def in_lazy_package(self, owner: str, name: str) -> Presence | None:
        """For a lazy module that does not list the name: "perhaps" if a file of its package defines it."""
        module = self.load(owner)
        if not (module and scope.replaces_itself(module.tree)) or name in scope.strings(module.tree):
            return None
        defines = re.compile(rf"^ {{0,4}}(?:(?:class|def) {name}\b|{name}(?: ?:| =))".encode(), re.MULTILINE)
        sources = (self.files.read(path) or b"" for path in self.files.sources(owner.partition(".")[0]))
        return "perhaps" if any(name.encode() in source and defines.search(source) for source in sources) else "lacks"

    def definition(self, module: Module | None, path: str, depth: int = 0) -> Definition | None:
        """Follow a dotted name, as it is written in this module, to its class or function."""
        if module is None or depth > _DEEPEST:
            return None
        first, _, rest = path.partition(".")
        ways = module.names.get(first, [])
        for binding in sorted(ways, key=lambda way: (way.when != "always", -way.node.lineno))[:3]:
            if found := self._behind(module, binding, rest, depth + 1):
                return found
        if rest and (found := self.definition(self.load(f"{module.name}.{first}"), rest, depth + 1)):
            return found
        stars = (star.source for star in module.names.get("*", ()) if not ways and star.source != module.name)
        return next(filter(None, (self.definition(self.load(one), path, depth + 4) for one in stars)), None)

    def _behind(self, module: Module, binding: Binding, rest: str, depth: int) -> Definition | None:
        node = binding.node
        if isinstance(node, ast.ClassDef | Function):
            return None if rest else Definition(module, node)
        if binding.source:
            path = ".".join(filter(None, (binding.original, rest)))
            if binding.original and rest and (inner := self.load(f"{binding.source}.{binding.original}")):
                return self.definition(inner, rest, depth)
            return self.definition(self.load(binding.source), path, depth)
        alias = scope.dotted(node.value) if isinstance(node, ast.Assign) else ""
        return self.definition(module, ".".join(filter(None, (alias, rest))), depth) if alias else None

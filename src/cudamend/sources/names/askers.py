"""The other side of a missing name: which files use it, and where the class or function that they mean is defined."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

from cudamend.model.failure import Missing
from cudamend.sources.names import scope
from cudamend.sources.names.files import Files, module_of, parsed
from cudamend.sources.names.modules import Modules

_FILES_SEARCHED = 8000


def users(files: Files, top: str, sought: Missing) -> Iterator[ast.Module]:
    """Yield each file of a package that may use the name. One that cannot be parsed counts, as an empty file."""
    for path in files.sources(top):
        source = files.read(path)
        if source is None or sought.name.encode() in source:
            tree = parsed(source)
            if tree is None or _uses(tree, sought):
                yield tree or ast.Module([], [])


def _uses(tree: ast.Module, sought: Missing) -> bool:
    name, provider = sought.name, sought.owner.partition(".")[0]
    nodes = list(ast.walk(tree))
    if sought.kind == "argument":
        return name in scope.strings(tree) or any(isinstance(one, ast.keyword) and one.arg == name for one in nodes)
    imports = list(_imports(tree))
    moved = [(alias, path) for alias, path in imports if _is_deeper(path, sought)]
    own = (path for alias, path in imports if path.partition(".")[0] == provider and (alias, path) not in moved)
    if any(name in path.split(".") for path in own):
        return True
    if sought.kind == "module":
        return any(sought.path in text for text in scope.strings(tree))
    # re.escape is no use of jinja2.escape.
    foreign = {alias for alias, path in imports if sought.kind == "name" and path.partition(".")[0] != provider}
    foreign |= {alias for alias, _ in moved if alias != provider}
    attributes = (one for one in nodes if isinstance(one, ast.Attribute) and one.attr == name)
    return any(scope.dotted(one.value) not in foreign for one in attributes)


def _is_deeper(path: str, sought: Missing) -> bool:
    """Whether the path leads into another submodule of the owner, to which the name may have moved."""
    below = path.removeprefix(f"{sought.owner}.")
    return sought.kind in ("name", "module") and below != path and below.partition(".")[0] != sought.name


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield the local name and the full path of all that a file imports from outside its package."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names)


def definer(modules: Modules, name: str, callers: Iterable[ast.Module], own: str | None) -> str | None:
    """Return the one module that defines a class or function, among the caller's package and those that it imports."""
    trees = list(callers)
    paths = {path for tree in trees for _, path in _imports(tree)}
    paths = {path for path in paths if path.partition(".")[0] not in sys.stdlib_module_names}
    if any(isinstance(node, ast.ClassDef) and node.name == name for tree in trees for node in tree.body):
        return None
    # First what the callers name themselves: `from httpx import Client`, or `httpx.Client`.
    written = {scope.dotted(node) for tree in trees for node in ast.walk(tree) if getattr(node, "attr", "") == name}
    named = [path.rpartition(".")[0] for path in (*paths, *written) if path.endswith(f".{name}")]
    found = (modules.definition(modules.load(module), name) for module in named)
    places = {one.module.name for one in found if one and one.node.name == name}
    if not places:
        tops = sorted({path.partition(".")[0] for path in paths} | ({own} if own else set()))
        places = _defining(modules.files, tops, name)
    return places.pop() if len(places) == 1 else None


def _defining(files: Files, tops: list[str], name: str) -> set[str]:
    paths = list(islice((path for top in tops for path in files.sources(top)), _FILES_SEARCHED))
    if len(paths) == _FILES_SEARCHED:
        return set()  # another definition could be among the rest
    word, heading = name.encode(), re.compile(rb"^(?:class|def|async def) %b\b" % re.escape(name.encode()), re.M)
    return {module_of(path) for path in paths if word in (source := files.read(path) or b"") and heading.search(source)}

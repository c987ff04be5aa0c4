"""A project's own code: where it starts, what that imports from outside, and what a later framework cannot run."""

import ast
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cudamend.catalog import old_code
from cudamend.catalog.dependencies import REMOVED_FROM_PYTHON
from cudamend.catalog.modules import COMPILES_AT_ONCE, DISTRIBUTIONS, NEEDED_BY_PART, NIGHTLY, ONLY_AS_SOURCE, OPENCV
from cudamend.catalog.old_code import Removal
from cudamend.frameworks import FRAMEWORKS, providing
from cudamend.model.report import InputError
from cudamend.model.stack import Fact, Origin
from cudamend.model.version import Version
from cudamend.sources.names import scope, uses
from cudamend.sources.names.files import Files, parsed
from cudamend.sources.names.imports import Import, top_imports, top_uses
from cudamend.sources.project.declared import Declared
from cudamend.sources.project.syntax import least_python
from cudamend.system.files import text_of

MOST_FILES = 100_000
KNOWN = DISTRIBUTIONS | ONLY_AS_SOURCE | {name: name for name in FRAMEWORKS}
_MOST_ENTRIES, _MOST_MODULES, _FEW_IMPORTS, _MOST_GUESSED = 6, 3000, 2, 10
_NOT_ENTERED = ("__pycache__", "node_modules", "site-packages", "build", "docs")
_NO_ENTRY = re.compile(r"(?:^|/)(?:setup|conftest|hubconf|version|noxfile|\w*tests?|tests?_\w+|download\w*)(?:\.py$|/)")
_LIKELY_ENTRY = re.compile(r"(?<![a-z])(?:train|main|run|infer|demo|predict|generate|sample|app)[^/]*$")
_HELPER = re.compile(r"(?<![a-z])(?:convert|prep|extract|export)[^/]*$")
_IN_OTHER_PYTHONS = (
    "__main__", "annotationlib", "binhex", "cgitb", "compression", "dummy_threading", "formatter", "nntplib", "parser",
    "sunau", "symbol", "telnetlib", "test", "tomllib", "uu", "xdrlib",
)  # fmt: skip
_STANDARD = {*sys.stdlib_module_names, *_IN_OTHER_PYTHONS} - {*REMOVED_FROM_PYTHON}
_SOURCES, _COMPILED = (".cu", ".cpp", ".cuh", ".h"), (".so", ".pyd", ".pyx")


class Outdated(NamedTuple):
    removal: Removal
    origin: Origin


class Code(NamedTuple):
    entries: tuple[str, ...]  # files, below the project's folder; the first is the main one
    imports: tuple[tuple[Import, Origin], ...]  # what is surely imported from outside as the entries start
    outdated: tuple[Outdated, ...]
    of_main: frozenset[Origin]  # the places of those imports that the main entry reaches
    compiling: tuple[Origin, ...] = ()  # the lines that compile an extension as they are imported
    patched: frozenset[str] = frozenset()  # the names of other packages that it supplies itself
    python: Fact[Version] | None = None  # the least on which the main entry can be imported
    torch: Fact[Version] | None = None  # the first that has the newest name which the code uses


def read(declared: Declared) -> Code:
    """Raises InputError for a folder with too many files."""
    folder = declared.folder
    files = list(_source_files(folder))
    roots = [root for one in (folder, *declared.packages) for root in (one, one / "src")]
    entries = _entries(declared, {file for file in files if file.endswith(".py")}, roots)
    # A script that imports nearly all only inside its functions proves little, so another comes before it.
    for main in entries:
        found = _followed(declared, files, roots, tuple(dict.fromkeys((main, *entries))))
        tops = {one.top for one, origin in found.imports if origin in found.of_main}
        is_elsewhere = tops.isdisjoint(FRAMEWORKS) and any(one.top in FRAMEWORKS for one, _ in found.imports)
        if len(tops) > _FEW_IMPORTS or not is_elsewhere:
            return found
    return _followed(declared, files, roots, entries)


def _followed(declared: Declared, files: list[str], roots: list[Path], entries: tuple[str, ...]) -> Code:
    folder = declared.folder
    own_name = folder.resolve().name  # a clone that is itself the package is started from the folder above
    # A script may put any folder on the path, so a name that the project has anywhere is never taken for a package.
    own = {part.partition(".")[0] for file in files if not file.endswith(_SOURCES) for part in file.split("/")}
    own.add(own_name)
    imports: dict[Import, Origin] = {}
    outdated, pythons, torches = list[Outdated](), list[Fact[Version]](), list[Fact[Version]]()
    of_main, patched, added = set[Origin](), set[str](), list[Path]()
    pending, seen = [(folder / entry, entry) for entry in reversed(entries)], set[Path]()
    while pending:  # the last in comes first, so the main entry is followed to its end before the others
        file, entry = pending.pop()
        if file in seen or len(seen) > _MOST_MODULES:
            continue
        seen.add(file)
        source = Files([str(file.parent)]).read(file.name)
        if (tree := parsed(source)) is None:
            continue
        lines = text_of(file).split("\n")
        used = _used_names(tree)
        outdated += (Outdated(removal, _origin(file, lines, line)) for removal, line in _removed_names(used))
        torches += (Fact(first, _origin(file, lines, line)) for first, line in _new_names(used))
        if entry == entries[0] and (least := least_python(tree)):
            pythons.append(Fact(least[0], _origin(file, lines, least[1])))
        names = scope.bindings(tree.body, "__main__")  # which leaves relative imports out of the uses
        patched.update(uses.patched(tree, names))
        added += _put_on_path(tree, file, folder)
        for level, wanted in (*top_imports(tree), *((0, one) for one in top_uses(tree, names))):
            bases = list(file.parents)[level - 1 : level] if level else [(folder / entry).parent, *roots, *added]
            top = wanted.top
            base = next((one for one in bases if level or _files_of(one, top)), None)
            is_itself = top == own_name and top not in KNOWN and _files_of(folder, wanted.path.partition(".")[2])
            if base or is_itself:
                path = wanted.path if base else wanted.path.partition(".")[2]
                pending += [(one, entry) for one in _files_of(base or folder, path) if not wanted.is_use]
            elif top not in _STANDARD and (top not in own or top in KNOWN):
                imports.setdefault(wanted._replace(line=0), _origin(file, lines, wanted.line))
                for needed in (name for part, name in NEEDED_BY_PART.items() if wanted.path.startswith(part)):
                    imports.setdefault(Import(needed, ""), _origin(file, lines, wanted.line))
        of_main.update(imports.values() if entry == entries[0] else ())
    for package in declared.packages:
        outdated += _removed_in_cxx([folder / file for file in files if file.endswith(_SOURCES)], package)
    compiling = tuple(origin for one, origin in imports.items() if one.is_use and one.path in COMPILES_AT_ONCE)
    python, torch = (max(facts, key=lambda one: one.value, default=None) for facts in (pythons, torches))
    return Code(
        entries,
        tuple(imports.items()),
        tuple(outdated),
        frozenset(of_main),
        compiling,
        frozenset(patched),
        python,
        torch,
    )


def _put_on_path(tree: ast.Module, file: Path, folder: Path) -> Iterator[Path]:
    """Yield the project's folders that the module adds to sys.path, going by the names that stand in the call."""
    for node, _ in scope.statements(tree.body):
        call = node.value if isinstance(node, ast.Expr) else None
        if isinstance(call, ast.Call) and call.args and scope.dotted(call.func).startswith("sys.path."):
            texts = (one for one in ast.walk(call.args[-1]) if isinstance(one, ast.Constant))
            parts = [one.value for one in sorted(texts, key=lambda one: one.col_offset) if isinstance(one.value, str)]
            for base in (file.parent, folder):
                place = Path(os.path.normpath("/".join((str(base), *parts))))
                if os.path.isdir(place) and place.resolve().is_relative_to(folder.resolve()):
                    yield place


def _source_files(folder: Path) -> Iterator[str]:
    count = 0
    for parent, folders, names in os.walk(folder):
        if (count := count + len(names) + 1) > MOST_FILES:
            raise InputError(f"{folder} is over the limit of {MOST_FILES:,} files; move its data out of it")
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_ENTERED)
        sources = (Path(parent, name) for name in sorted(names) if name.endswith((".py", *_SOURCES, *_COMPILED)))
        yield from (file.relative_to(folder).as_posix() for file in sources if file.is_file())


def _entries(declared: Declared, python: set[str], roots: Sequence[Path]) -> tuple[str, ...]:
    """Return what the README starts or imports; failing that, the project's packages and its likeliest scripts."""
    shown: list[str] = []
    for text in declared.started:
        path = os.path.normpath(text).replace(os.sep, "/") if text.endswith(".py") else text.replace(".", "/")
        named = [path, f"{path}.py", f"{path}/__main__.py", f"src/{path}.py", path.partition("/")[2]]
        below = [file for file in python if file.endswith(f"/{path}") and not _NO_ENTRY.search(file)]
        named += below * (len(below) == 1)  # the reader is expected to change into its folder
        shown += [one for one in named if one in python and not _NO_ENTRY.search(one)][:1]
    imported = [
        file.relative_to(declared.folder).as_posix()
        for module in declared.imported
        for root in roots[:2]
        for file in _files_of(root, module)[-1:]
        if module.partition(".")[0] not in FRAMEWORKS
    ]
    imported = [file for file in imported if file in python and "import " in text_of(declared.folder / file)]
    packages = [
        file.relative_to(declared.folder).as_posix()
        for root in roots[:2]
        for file in sorted(root.glob("*/__init__.py"))
    ]
    packages = [file for file in packages if file in python and not _NO_ENTRY.search(file)]
    possible = [file for file in python if not _NO_ENTRY.search(file) and not file.endswith("__init__.py")]
    # An empty package proves nothing, and this script runs only on Replicate's servers.
    packages = [file for file in packages if "import " in text_of(declared.folder / file)] or packages * (not possible)
    possible = [
        file for file in possible if not (file == "predict.py" and os.path.isfile(declared.folder / "cog.yaml"))
    ]
    possible.sort(key=lambda file: (not _LIKELY_ENTRY.search(file), file.count("/"), file))
    # A module in a subfolder often imports only from where its script starts.
    guarded = (file for file in possible[:_MOST_GUESSED] if "__main__" in text_of(declared.folder / file))
    scripts = [file for file in possible if "/" not in file] or list(guarded) or possible
    usable = [*packages * bool(declared.packages), *scripts, *packages]
    # A README often prepares its data with many scripts before it comes to the one that trains.
    kept = sorted(dict.fromkeys(shown), key=lambda file: not _LIKELY_ENTRY.search(file))[
        : _MOST_ENTRIES - bool(imported)
    ]
    chosen = sorted(kept, key=shown.index) + imported[:2] + usable[:3] * (not shown)
    if shown and not imported and all(map(_HELPER.search, kept)):  # the job itself is left to a shell script
        chosen = [file for file in usable[:3] if _LIKELY_ENTRY.search(file)] + chosen
    return tuple(dict.fromkeys(chosen))[:_MOST_ENTRIES]


def _files_of(base: Path, module: str) -> list[Path]:
    """Return the files that importing this dotted name runs. A folder without __init__.py is a package too."""
    found, place = [], base
    for part in filter(None, module.split(".")):
        place /= part
        found += [file for file in (place / "__init__.py", place.with_name(f"{part}.py")) if os.path.isfile(file)][:1]
    is_namespace = not found and "." not in module and module not in FRAMEWORKS and any((base / module).glob("**/*.py"))
    return [base / module] if is_namespace else found


def _origin(file: Path, lines: list[str], line: int) -> Origin:
    shown = os.path.relpath(file) if file.is_absolute() and file.is_relative_to(Path.cwd()) else str(file)
    return Origin(shown, line, "".join(lines[line - 1 : line]).strip()[:300])


def _used_names(tree: ast.Module) -> list[tuple[str, int]]:
    """Return the dotted names that the module takes from others, each with its line."""
    aliases = {
        name: ".".join(filter(None, (way.source, way.original)))
        for name, ways in scope.bindings(tree.body).items()
        for way in ways
        if way.when == "always" and way.source
    }
    used = [(f"{wanted.module}.{wanted.name}", wanted.line) for level, wanted in top_imports(tree) if not level]
    is_lazy = aliases.get("annotations") == "__future__.annotations"  # then no annotation is evaluated
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        never = (getattr(node, "annotation", None), getattr(node, "returns", None)) if is_lazy else ()
        is_probe = isinstance(node, ast.Try) and "AttributeError" in (
            scope.dotted(one.type or one) for one in node.handlers
        )
        pending += (one for one in ast.iter_child_nodes(node) if one not in never and not is_probe)
        if isinstance(node, ast.Attribute):
            first, _, rest = scope.dotted(node).partition(".")
            used += [(f"{aliases[first]}.{rest}", node.lineno)] if first in aliases else []
    return used


def _new_names(used: list[tuple[str, int]]) -> Iterator[tuple[Version, int]]:
    """Yield the release that brought each late name, with its first line, unless the file asks for the version."""
    for first, pattern in old_code.NEW_IN_TORCH.items() if "torch.__version__" not in dict(used) else ():
        lines = [line for name, line in used if re.match(rf"torch\.(?:{pattern})(?:\.|$)", name)]
        if lines:
            yield Version(first), min(lines)


def _removed_names(used: list[tuple[str, int]]) -> Iterator[tuple[Removal, int]]:
    """Yield the first use of each removed name, in a file that does not ask for its framework's version."""
    for removal in old_code.IN_PYTHON:
        if all(name != f"{removal.framework}.__version__" for name, _ in used):
            lines = [line for name, line in used if removal.covers(name)]
            yield from [(removal, min(lines))] if lines else []


def _removed_in_cxx(files: list[Path], package: Path) -> Iterator[Outdated]:
    if "cpp_extension" not in text_of(package / "setup.py"):
        return
    for file in (file for file in files[:_MOST_MODULES] if file.is_relative_to(package)):
        text = text_of(file)
        for removal in old_code.IN_CXX:
            if (use := re.search(removal.pattern, text, re.MULTILINE)) and "#define AT_CHECK" not in text:
                yield Outdated(removal, _origin(file, text.split("\n"), text.count("\n", 0, use.start()) + 1))


def undeclared(code: Code, present: Collection[str]) -> dict[str, Origin]:
    """Return the well-known distributions that the code imports and that are not among those present."""
    found: dict[str, Origin] = {}
    for wanted, origin in code.imports:
        name = KNOWN.get(wanted.top)
        if name and not is_among(name, present):
            found.setdefault(name, origin)
    return found


def is_among(name: str, present: Collection[str]) -> bool:
    """opencv-python-headless and tensorflow-cpu serve as well as the plain names."""
    return any(NIGHTLY.get(other, other) == name or _same_module(other, name) for other in present)


def _same_module(one: str, other: str) -> bool:
    both_opencv = one in OPENCV and other in OPENCV
    return both_opencv or one == f"{other}-simd" or (other in FRAMEWORKS and providing(one) is FRAMEWORKS[other])

"""setup.py, read as text. Requirements count only where they are literals, or names, entries and sums of literals."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import count

from cudamend.sources.python_source import parse_quietly
from cudamend.sources.recipe.files import Document, as_text, malformed
from cudamend.sources.recipe.requirements import RequirementsReader

_DEEPEST, _MOST_PARTS = 6, 20_000
_READING = ("items", "keys", "values", "get", "copy")
_ADDING = ("append", "extend", "insert")


class _Computed(Exception):
    pass


class _Module:
    """The keywords of its call of setup(), and what each name holds that is assigned once and never changed.

    With `in_part`, a list counts although more is added to it, and so does the only result of a function.
    """

    def __init__(self, tree: ast.Module, in_part: bool) -> None:
        self.keywords: dict[str | None, ast.expr] = {}
        values: defaultdict[str, list[ast.expr]] = defaultdict(list)
        changed, harmless = set(), (*_READING, *_ADDING * in_part)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) == "setup":
                self.keywords |= {keyword.arg: keyword.value for keyword in node.keywords}
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    values[getattr(target, "id", "")].append(node.value)
            elif isinstance(node, ast.FunctionDef) and in_part:
                results = (one.value for one in ast.walk(node) if isinstance(one, ast.Return))
                values[f"{node.name}()"] += filter(None, results)
            elif isinstance(node, ast.AugAssign) and not (in_part and isinstance(node.op, ast.Add)):
                changed.add(_root(node.target))
            elif (isinstance(node, ast.Attribute) and node.attr not in harmless) or (
                isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
            ):
                changed.add(_root(node.value))
        self._names = {name: held[0] for name, held in values.items() if len(held) == 1 and name not in changed}

    def value(self, node: ast.expr) -> ast.expr:
        for _ in range(_DEEPEST):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                node = self._names.get(f"{node.func.id}()", node)
            elif isinstance(node, ast.Name):
                node = self._names.get(node.id, node)
            else:
                return node
        raise _Computed


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return str(getattr(node, "id", ""))


@lru_cache(8)
def _parsed(text: str, in_part: bool) -> _Module:
    return _Module(parse_quietly(text), in_part)


def _module(document: Document, in_part: bool = False) -> _Module:
    text = document.for_parser()
    try:
        return _parsed(text, in_part)
    except SyntaxError as error:
        raise malformed(document.origin(error.lineno or 1), f"not valid Python 3: {error.msg}") from None
    except ValueError as error:
        raise malformed(document.origin(1), f"not valid Python 3: {error}") from None
    except (RecursionError, MemoryError):
        raise malformed(document.origin(1), "its code is nested too deeply") from None


def python_range(document: Document) -> str:
    node = _module(document).keywords.get("python_requires")
    return as_text(node.value) if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def read(reader: RequirementsReader, document: Document, extras: Collection[str]) -> None:
    module, folder = _module(document), posixpath.dirname(document.path)
    keywords, seen = module.keywords, count()
    needed = keywords.get("install_requires") or keywords.get(None)
    try:
        nodes = _strings(needed, module, seen) if needed else []
        for extra in extras if "extras_require" in keywords else ():
            nodes += _strings(_entry(keywords["extras_require"], extra, module), module, seen)
    except _Computed:
        origin = document.origin((needed or keywords["extras_require"]).lineno)
        files = set(re.findall(r"""['"]([\w./-]*requirements\.txt)['"]""", document.text))
        if len(files) == 1 and reader.system.open(min(files), folder):
            reader.option("-r", files.pop(), origin, "", "fixed", folder)
            summary = "setup.py computes its requirements; the file that it names was read"
        else:
            summary = "setup.py computes its requirements, and it is never run"
        reader.system.doubt(origin, summary, "packages")
        nodes, partly = [], _module(document, in_part=True)
        with suppress(_Computed):
            nodes = _strings(needed, partly, count()) if needed else []
    for node in nodes:
        if text := as_text(str(node.value)).strip():
            reader.requirement(text, document.origin(node.lineno), text, "string")


def _strings(node: ast.expr, module: _Module, seen: Iterator[int], depth: int = 0) -> list[ast.Constant]:
    """Flatten a list or a sum of lists into its string literals. `seen` bounds the work, as names can repeat."""
    node = module.value(node)
    if next(seen) > _MOST_PARTS:
        raise _Computed
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" not in node.value.strip():
        return [node]
    if isinstance(node, ast.List | ast.Tuple):
        parts = node.elts
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        parts = [node.left, node.right]
    elif isinstance(node, ast.Starred):
        parts = [node.value]
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        parts = [_entry(node.value, str(node.slice.value), module)]
    else:
        raise _Computed
    glued = isinstance(node, ast.BinOp) and any(isinstance(module.value(part), ast.Constant) for part in parts)
    if glued or depth > _DEEPEST:
        raise _Computed
    return [string for part in parts for string in _strings(part, module, seen, depth + 1)]


def _entry(node: ast.expr, key: str, module: _Module) -> ast.expr:
    node = module.value(node)
    for name, value in zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ():
        if isinstance(name, ast.Constant) and name.value == key:
            return value
    raise _Computed

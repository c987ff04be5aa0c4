"""A setup.py, followed on paper: whether it imports PyTorch, and whether it compiles CUDA code. It is never run.

A value is a constant or `_OPEN`, and a statement is reached for sure, perhaps or not at all.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from cudamend.catalog.building import FRAMEWORK
from cudamend.catalog.source_builds import BuildNeeds
from cudamend.sources.python_source import parse_quietly
from cudamend.sources.recipe.words import UNKNOWN

_OPEN: Any = object()
_CUDA, _CXX = "CUDAExtension", "CppExtension"
_LONGEST, _MOST_STEPS = 200_000, 50_000
_CONSTANTS = {
    "IS_HIP_EXTENSION": False, "ROCM_HOME": None, "torch.version.hip": None, "sys.platform": "linux",
    "os.name": "posix", "__name__": "__main__", _CUDA: _CUDA, _CXX: _CXX,
}  # fmt: skip
_GETTERS = ("os.getenv", "os.environ.get", "getenv", "environ.get")
_ENDINGS = ("sys.exit", "exit")


class _TooLong(Exception):
    pass


def needs(text: str, variables: Mapping[str, str], sees_gpu: bool | None, has_nvcc: bool | None) -> BuildNeeds | None:
    """Return what the script does, or None if it has nothing to do with PyTorch or cannot be followed."""
    if FRAMEWORK not in text or len(text) > _LONGEST:
        return None
    try:
        body = parse_quietly(text).body
        run = _Run(variables, sees_gpu, has_nvcc).through(body)
        switches = re.findall(r"""["'](\w*FORCE_\w*CUDA)["']""", text) if run.reached[_CUDA] is False else []
        forced = (name for name in switches[:5] if _Run({**variables, name: "1"}, sees_gpu, True).builds_cuda(body))
        switch = next(forced, None)
        # A script may catch the failed import, and refuse to go on later.
        run.imports |= not run.stops and _Run(variables, sees_gpu, has_nvcc, has_framework=False).through(body).stops
    except (SyntaxError, ValueError, RecursionError, MemoryError, _TooLong):
        return None
    if not run.imports and run.reached == {_CUDA: False, _CXX: False}:
        return None
    # A script that installs the framework itself, or chooses its own toolkit, makes its own circumstances.
    if re.search(r"""["']pip["']|pip3? install.*\)|environ\[["']CUDA_(HOME|PATH)["']\] *=""", _calls(body)):
        return None
    return BuildNeeds(
        run.imports,
        run.reached[_CUDA],
        switch,
        compiles=True in run.reached.values(),
        own_architectures=bool(re.search(r"gencode|-arch|gpu-architecture|TORCH_CUDA_ARCH_LIST", text)),
        fetches_wheel=bool(re.search(r"urlretrieve|urlopen|requests\.get", text)),
    )


def _calls(body: Sequence[ast.stmt]) -> str:
    """Return the script's calls of other programs and its assignments, without its messages and comments."""
    nodes = (node for statement in body for node in ast.walk(statement))
    kept = (
        node
        for node in nodes
        if (isinstance(node, ast.Call) and re.match(r"subprocess\.|os\.system|check_call", _dotted(node.func)))
        or (isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript))
    )
    return "\n".join(map(ast.unparse, kept))


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def _imports_it(node: ast.stmt) -> bool:
    names = [one.name for one in node.names] if isinstance(node, ast.Import) else [getattr(node, "module", None) or ""]
    return any(name.partition(".")[0] == FRAMEWORK for name in names)


def _truth(value: Any) -> bool | None:
    return None if value is _OPEN else bool(value)


class _Run:
    """One pass through the script. All names share one scope, which is enough for the flags that such scripts set."""

    def __init__(
        self, variables: Mapping[str, str], sees_gpu: bool | None, has_nvcc: bool | None, has_framework: bool = True
    ) -> None:
        self._has_framework = has_framework
        self._variables, self._sees_gpu = variables, _OPEN if sees_gpu is None else sees_gpu
        # Without nvcc, PyTorch still takes /usr/local/cuda if that folder exists.
        self._names: dict[str, Any] = {**_CONSTANTS, "CUDA_HOME": "/usr/local/cuda" if has_nvcc else _OPEN}
        self._functions: dict[str, ast.FunctionDef] = {}
        self._calling: list[str] = []
        self._results: list[Any] = []
        self._steps, self._ended = 0, False
        self.imports = self.stops = False
        self.reached: dict[str, bool | None] = {_CUDA: False, _CXX: False}

    def through(self, body: Sequence[ast.stmt]) -> "_Run":
        self._block(body, True)
        return self

    def builds_cuda(self, body: Sequence[ast.stmt]) -> bool:
        return self.through(body).reached[_CUDA] is True

    def _block(self, body: Sequence[ast.stmt], sure: bool) -> Literal["left", "perhaps", None]:
        """Follow statements, and say whether a `return` or an exit leaves them."""
        outcome: Literal["perhaps"] | None = None
        for statement in body:
            left = self._statement(statement, sure and not outcome and not self._ended)
            if left == "left":
                return left
            outcome = outcome or left
        return outcome

    def _statement(self, node: ast.stmt, sure: bool) -> Literal["left", "perhaps", None]:
        match node:
            case ast.Import(names=names):
                self._import([name.name for name in names], sure)
            case ast.ImportFrom(module=str(module), level=0):
                self._import([module], sure)
            case ast.FunctionDef(name=name):
                self._functions[name] = node
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, self._value(value, sure), sure)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign([target], self._value(value, sure), sure)
            case ast.AugAssign(target=target, value=value):
                self._value(value, sure)
                self._assign([target], _OPEN, sure)
            case ast.Expr(value=ast.Call(func=function)) if _dotted(function) in _ENDINGS:
                self._ended = True
            case ast.Return(value=value):
                self._results.append(self._value(value, sure) if value else None)
                return "left"
            case ast.If(test=test, body=body, orelse=otherwise):
                if (truth := _truth(self._value(test, sure))) is not None:
                    return self._block(body if truth else otherwise, sure)
                return "perhaps" if any([self._block(body, False), self._block(otherwise, False)]) else None
            case ast.Assert(test=test):
                self.stops |= sure and _truth(self._value(test, sure)) is False
            case ast.Raise():
                self.stops |= sure
            case ast.Try(body=body, handlers=[handler, *_]) if not self._has_framework and any(map(_imports_it, body)):
                return self._block(handler.body, sure)
            case ast.Try(body=body, handlers=handlers, orelse=otherwise):
                # A handler that raises again only rewords the error.
                guards = not all(isinstance(handler.body[-1], ast.Raise) for handler in handlers)
                left = self._block(body, sure and not guards)
                rest = [self._block(part, False) for part in (otherwise, *(one.body for one in handlers))]
                return "perhaps" if left or any(rest) else None
            case ast.With(body=body):
                return self._block(body, sure)
            case ast.For(target=target, body=body):
                self._assign([target], _OPEN, sure)
                return "perhaps" if self._block(body, False) else None
            case ast.Expr(value=value):
                self._value(value, sure)
            case ast.ClassDef() | ast.While() | ast.Match():
                self._perhaps(node)
        return None

    def _import(self, modules: Sequence[str], sure: bool) -> None:
        self.imports |= sure and any(name.partition(".")[0] == FRAMEWORK for name in modules)

    def _assign(self, targets: Sequence[ast.expr], value: Any, sure: bool) -> None:
        for target in targets:
            for name in (part.id for part in ast.walk(target) if isinstance(part, ast.Name)):
                if value is _CUDA and not sure and self.reached[_CUDA] is False:
                    self.reached[_CUDA] = None  # the name is now open, so its call would go unseen
                same = self._names.get(name, _OPEN) == value
                self._names[name] = value if isinstance(target, ast.Name) and (sure or same) else _OPEN

    def _perhaps(self, node: ast.AST) -> None:
        """Note the extensions that a part of the script names, where that part is not followed."""
        for part in ast.walk(node):
            name = _dotted(part).rpartition(".")[2] if isinstance(part, ast.Name | ast.Attribute) else ""
            if self.reached.get(name) is False:
                self.reached[name] = None

    def _value(self, node: ast.expr, sure: bool) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _TooLong
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name() | ast.Attribute():
                name = _dotted(node)
                return self._names.get(name.rpartition("cpp_extension.")[2], _OPEN)
            case ast.Call():
                return self._call(node, sure)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                truth = _truth(self._value(operand, sure))
                return _OPEN if truth is None else not truth
            case ast.BoolOp(op=operator, values=parts):
                return self._either(parts, isinstance(operator, ast.Or), sure)
            case ast.Compare(left=left, ops=[operator], comparators=[right]):
                return self._compare(left, operator, right, sure)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                if (truth := _truth(self._value(test, sure))) is not None:
                    return self._value(body if truth else otherwise, sure)
                self._perhaps(node)
            case ast.List() | ast.Tuple() | ast.Dict() | ast.BinOp() | ast.Starred():
                for part in ast.iter_child_nodes(node):
                    if isinstance(part, ast.expr):
                        self._value(part, sure)
                return _OPEN
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.expr):
                self._value(part, False)
        return _OPEN

    def _either(self, parts: Sequence[ast.expr], stops_at: bool, sure: bool) -> Any:
        """Evaluate `or`, which stops at a true value, or `and`."""
        value, unsure = _OPEN, False
        for part in parts:
            value = self._value(part, sure and not unsure)
            if _truth(value) is stops_at:
                return stops_at if unsure else value
            unsure |= value is _OPEN
        return _OPEN if unsure else value

    def _compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr, sure: bool) -> Any:
        one = self._value(left, sure)
        if isinstance(operator, ast.In | ast.NotIn) and one is not _OPEN:
            if _dotted(right) == "os.environ":
                return bool(self._variables.get(one)) == isinstance(operator, ast.In)
            if isinstance(right, ast.List | ast.Tuple | ast.Set):
                among = [self._value(part, sure) for part in right.elts]
                return _OPEN if _OPEN in among else (one in among) == isinstance(operator, ast.In)
        other = self._value(right, sure)
        if _OPEN in (one, other) or not isinstance(operator, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
            return _OPEN
        return (one == other) == isinstance(operator, ast.Eq | ast.Is)

    def _call(self, node: ast.Call, sure: bool) -> Any:
        name = _dotted(node.func)
        given = [self._value(argument, sure) for argument in (*node.args, *(one.value for one in node.keywords))]
        if name in _GETTERS and given and given[0] is not _OPEN:
            value = self._variables.get(given[0])
            return _OPEN if value and UNKNOWN in value else value or (given[1:] or [None])[0]
        if name.endswith("cuda.is_available"):
            return self._sees_gpu
        if name in self._functions and name not in self._calling:
            return self._follow(self._functions[name], sure)
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("lower", "upper", "strip") and not given:
            text = self._value(node.func.value, sure)
            return getattr(text, node.func.attr)() if isinstance(text, str) else _OPEN
        if (kind := self._value(node.func, sure)) in (_CUDA, _CXX) and not self.reached[kind]:
            self.reached[kind] = sure or None
        return _OPEN

    def _follow(self, function: ast.FunctionDef, sure: bool) -> Any:
        before, self._results = self._results, []
        self._names |= {part.arg: _OPEN for part in ast.walk(function.args) if isinstance(part, ast.arg)}
        self._calling.append(function.name)
        left = self._block(function.body, sure)
        self._calling.pop()
        results, self._results = self._results, before
        return results[0] if left == "left" and len(results) == 1 else _OPEN

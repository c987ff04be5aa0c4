"""What the installed files say of a missing name."""

import sys

import pytest

from cudamend.model.failure import Missing
from cudamend.model.stack import Failure, Origin
from cudamend.sources.machine.lookups import look_up

LAZY = "if TYPE_CHECKING:\n    from .a import {}\nelse:\n    sys.modules[__name__] = Lazy()"
GETTER = "def __getattr__(name):\n    if name == {!r}:\n        {}\n    raise AttributeError(name)"


def install(site, name, files):
    for path, text in {**files, f"{name}-1.0.dist-info/RECORD": "".join(f"{path},,\n" for path in files)}.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)


def lookup(site, missing, files, asker="import lib\nlib.x\nlib.Box(x=1)\nimport lib.x", text="Error"):
    install(site, "lib_dist", {f"lib/{path}": code for path, code in {"__init__.py": "", **files}.items()})
    install(site, "app", {"app/__init__.py": asker})
    return look_up(Failure("exception", Origin("log", 1, text), raised_in="app", missing=missing), [str(site)])


@pytest.mark.parametrize(
    ("code", "others", "presence"),
    [
        ("def x(): ...", {}, "has"),
        ("a, (x, b) = f()", {}, "has"),
        ("from .a import y as x", {}, "has"),
        ("raise SystemExit('never run')\ndef y():\n    x = 1", {}, "lacks"),
        ("x = 1\ndel x", {}, "lacks"),
        ("try:\n    from .a import x\nexcept ImportError:\n    pass", {}, "perhaps"),
        ("def f():\n    global x", {}, "perhaps"),
        ("", {"x.py": ""}, "perhaps"),
        ("if TYPE_CHECKING:\n    from .a import x", {}, "lacks"),
        ("from .a import *", {"a.py": "from .b import *", "b.py": "x = 1"}, "has"),
        ("from .a import *", {"a.py": "__all__ = ['y']\nx = y = 1"}, "lacks"),
        ("from .a import *", {"a.py": "from . import *"}, "lacks"),
        ("from .a import *", {"a.abi3.so": ""}, None),
        ("from .a import *", {"a.abi3.so": "", "a.pyi": "x: int"}, "has"),
        ("from .a import *", {"a.abi3.so": "", "a/__init__.pyi": "x: int"}, "perhaps"),
        ("from absent import *", {}, None),
        (LAZY.format("x"), {}, "has"),
        (LAZY.format("y"), {}, "lacks"),
        (LAZY.format("y").replace("Lazy()", "Lazy(globals()['__file__'])"), {"a.py": "x = 1"}, "lacks"),
        (LAZY.format("*"), {"b.py": "x = 1"}, "lacks"),
        ("sys.modules[__name__] = Lazy(scan())", {"a.py": "from other import x"}, "lacks"),
        ("sys.modules[__name__] = Lazy(scan())", {"a.py": "class x: ..."}, "perhaps"),
        ("globals()['x'] = 1", {}, None),
        ("__getattr__ = attach({'a': ['x']})", {}, "has"),
        ("__getattr__ = attach_stub()", {"__init__.pyi": "from .a import x"}, "has"),
        ("__getattr__ = migration()", {}, None),
        (GETTER.format("x", "return 1"), {}, "has"),
        (GETTER.format("x", "raise AttributeError('removed')"), {}, "lacks"),
        (GETTER.format("y", "return 1"), {}, "lacks"),
        ("def __getattr__(name):\n    return getattr(other, name)", {}, None),
        ("globals().update(table)", {}, None),
        ("print 'Python 2'", {}, None),
        # Only Python 3.10 parses an expression this deep.
        ("y = " + "+".join(["1"] * 20000), {}, "lacks" if sys.version_info < (3, 11) else None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_name_in_a_module(tmp_path, code, others, presence):
    found = lookup(tmp_path, Missing("name", "lib", "x"), {"__init__.py": code, **others})
    assert (None if found.undecided else found.presence) == presence


@pytest.mark.parametrize(
    ("files", "presence"),
    [
        ({"x.py": ""}, "has"),
        ({"x/a.py": ""}, "has"),
        ({}, "lacks"),
        ({"__init__.py": "sys.meta_path.append(f)"}, None),
        ({"__init__.py": LAZY.format("y")}, None),
        ({"__init__.py": LAZY.format("y") + "\nALIASES = ['x']"}, None),
    ],
)
def test_a_submodule(tmp_path, files, presence):
    found = lookup(tmp_path, Missing("module", "lib", "x"), files)
    assert (None if found.undecided else found.presence) == presence


@pytest.mark.parametrize(
    ("kind", "code", "presence"),
    [
        ("attribute", "class Base:\n    def x(self): ...\nclass Box(Base): ...", "has"),
        ("attribute", "class Box:\n    def f(self):\n        self.x = 1", "perhaps"),
        ("attribute", "class Box(object): ...", "lacks"),
        ("attribute", "from absent import Base\nclass Box(Base): ...", None),
        ("attribute", "class Box:\n    def __getattr__(self, name): ...", None),
        ("argument", "class Box:\n    def __init__(self, *, x=1): ...", "has"),
        ("argument", "class Base:\n    def __init__(self, y): ...\nclass Box(Base): ...", "lacks"),
        ("argument", "class Box:\n    def __init__(self, **options): ...", None),
        ("argument", "@dataclass\nclass Box:\n    x: int", "has"),
        ("argument", "@dataclass\nclass Box:\n    y: int", "lacks"),
    ],
)
def test_a_member_of_a_class_that_the_caller_imports(tmp_path, kind, code, presence):
    missing = Missing(kind, "Box" if kind == "attribute" else "Box.__init__", "x")
    found = lookup(tmp_path, missing, {"__init__.py": "from ._box import Box", "_box.py": code})
    assert (found and (found.presence, found.module, found.provider)) == (
        presence and (presence, "lib._box", "lib-dist")
    )


def test_two_classes_of_one_name_decide_nothing(tmp_path):
    files = dict.fromkeys(["a.py", "b.py"], "class Box: ...")
    assert lookup(tmp_path, Missing("attribute", "Box", "x"), files, "import lib\nlib.make().x") is None


def test_an_asker_that_takes_the_name_from_elsewhere_no_longer_asks(tmp_path):
    found = lookup(tmp_path, Missing("name", "lib", "x"), {}, "import re\nfrom other import x\nre.x")
    assert (found.asker_release, found.still_asked) == ("app 1.0", False)


@pytest.mark.parametrize(
    "text", ["cannot import name 'x' from partially initialized module 'lib'", "'x' from 'lib' (/home/me/lib.py)"]
)
def test_the_files_do_not_answer_for_a_circular_import_or_another_file(tmp_path, text):
    assert lookup(tmp_path, Missing("name", "lib", "x"), {"__init__.py": "x = 1"}, text=text) is None

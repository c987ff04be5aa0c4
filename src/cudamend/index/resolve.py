"""Resolves requirements to exact versions with uv, without downloading big wheels or running any package's code."""

import os
import re
import sys
import tempfile
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cudamend.index.refusals import REFUSING_STATUS
from cudamend.index.sandbox import Sandbox
from cudamend.index.uv import UvFailed
from cudamend.model.addresses import hidden
from cudamend.model.report import InputError
from cudamend.model.version import Version

_GLIBCS = (17, 28, *range(31, 41))  # the minor versions that uv has a platform name for
_UNREACHABLE = re.compile(
    r"Failed to fetch|error sending request|Request failed|network was disabled|Network connectivity is disabled"
    r"|could not be queried|40[13] (Unauthorized|Forbidden)|HTTP status|Failed to read `--find-links`"
)


class Target(NamedTuple):
    python: Version  # need not be installed here
    machine: str = "x86_64"
    glibc: Version | None = None
    windows: bool = False


class Pin(NamedTuple):
    name: str  # normalised
    version: str
    required_by: tuple[str, ...] = ()  # the other pins that ask for it
    url: str | None = None  # of the file that this target would get
    size: int | None = None  # in bytes, if the index says
    uploaded: date | None = None
    from_source: bool = False  # it has no wheel for this target
    sha256: str | None = None


class Resolution(NamedTuple):
    pins: dict[str, Pin]
    leaves: tuple[str, ...] = ()  # source packages whose own requirements could not be read without running them


class Unresolvable(Exception):
    """No set of releases fits. The message says why, mostly in uv's words."""

    @property
    def absent(self) -> str:
        """The package that the index does not have at all, or has withdrawn, if that is the reason."""
        found = re.search(
            r"([\w-]+) was not found in the package registry|all versions of ([\w-]+) were yanked", str(self)
        )
        return found[1] or found[2] if found else ""

    @property
    def lacks_wheel(self) -> bool:
        return "no wheel" in str(self)

    @property
    def without_wheels(self) -> list[str]:
        """The packages of which the reason says that a release has no wheel."""
        return re.findall(r"([\w.-]+)(?:\[\S*\])?(?:[<>=!~]\S*)?\s+ha(?:s|ve) no wheel", str(self))

    def names_among(self, names: Container[str]) -> list[str]:
        """Return those of the names that the reason speaks of, in its order."""
        return [word for word in dict.fromkeys(re.findall(r"[a-z\d][a-z\d-]*", str(self))) if word in names]


class IndexUnreachable(Exception):
    """An index could not be reached, or a download from it failed. The message says what failed."""

    def __init__(self, message: str) -> None:
        super().__init__(hidden(message, indexes=True))
        self.refused = bool(re.search(REFUSING_STATUS, message))  # it answered, so the network is not at fault


def resolve(
    requirements: Sequence[str],
    target: Target,
    *,
    constraints: Sequence[str] = (),
    prefer: Mapping[str, str] | None = None,
    as_of: date | None = None,
    dependencies: bool = True,
    torch_backend: str | None = None,
    environ: Mapping[str, str] = os.environ,
    prefix: str | None = None,
    files: bool = True,
    only_wheels: bool = False,
    only_source: bool = False,
    overrides: Sequence[str] = (),
    keeps_pages: bool = False,
) -> Resolution:
    """Resolve the requirements for `target`, keeping the versions in `prefer` unless a requirement forces a change.

    `files` adds each pin's URL and size, at the cost of a second run of uv. InputError is raised for text that
    is no requirement, and for one that names a URL or a path. With `keeps_pages`, a mirror's answers count as fresh
    for some minutes.
    """
    wanted, limits = _lines(requirements), _lines(constraints)
    if not wanted:
        return Resolution({})
    options = ["--python-version", _full(target.python), "--python-platform", _platform(target)]
    options += ["--exclude-newer", f"{as_of}T23:59:59Z"] if as_of else []
    options += ["--torch-backend", torch_backend] if torch_backend else []
    options += ["--only-binary", ":all:"] if only_wheels else ["--no-binary", ":all:"] if only_source else []
    with tempfile.TemporaryDirectory(prefix="cudamend-") as name:
        folder = Path(name)
        sandbox = Sandbox(folder, f"{target.python.series}-{_platform(target)}", environ, prefix, keeps_pages)
        (folder / "wanted.in").write_text(wanted, encoding="utf-8")
        (folder / "limits.in").write_text(limits, encoding="utf-8")
        (folder / "pins.txt").write_text(_preferences(prefer or {}), encoding="utf-8")  # uv keeps what it finds there
        arguments = ["wanted.in", "-c", "limits.in", "-o", "pins.txt", "--annotation-style", "line", *options]
        if overrides:  # as a uv project has them: they replace what any package asks for
            (folder / "overrides.in").write_text(_lines(overrides), encoding="utf-8")
            arguments += ["--override", "overrides.in"]
        pins = _pins(_compile(sandbox, arguments if dependencies else [*arguments, "--no-deps"]))
        if files and pins:
            pins = _with_files(pins, _compile(sandbox, ["pins.txt", "--no-deps", "--format", "pylock.toml", *options]))
    leaves = (pin.name for pin in pins.values() if dependencies and sandbox.is_leaf(pin.name, pin.version))
    return Resolution(pins, tuple(leaves))


def _lines(requirements: Sequence[str]) -> str:
    """Return a requirements file's text. Each line is parsed and rewritten, so none can be an option or a path."""
    lines = []
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            raise InputError(f"{text!r} is not a requirement: {str(error).splitlines()[0]}") from None
        if requirement.url or requirement.name.endswith((".whl", ".zip", ".tar.gz", ".tgz")):
            raise InputError(f"{text!r} names a file or an address; only packages of an index can be resolved")
        requirement.name = canonicalize_name(requirement.name)
        lines.append(" ".join(str(requirement).split()) + "\n")
    return "".join(lines)


def _preferences(prefer: Mapping[str, str]) -> str:
    """Return the preferred versions as a requirements file's text, without those that are not valid versions."""
    lines = []
    for name, version in prefer.items():
        with suppress(InputError):
            lines.append(_lines([f"{name}=={version}"]))
    return "".join(lines)


def _full(python: Version) -> str:
    """Return a three-part Python version. 3.6 becomes 3.6.99, so that packages that need 3.6.2 accept it."""
    return str(python) if len(python.parts) > 2 else f"{python}.{'99' if len(python.parts) == 2 else '0'}"


def _platform(target: Target) -> str:
    machine = "aarch64" if target.machine.lower() in ("aarch64", "arm64") else "x86_64"
    if target.windows:
        return f"{machine}-pc-windows-msvc"
    minor = target.glibc.parts[1] if target.glibc else 28
    return f"{machine}-manylinux_2_{max((known for known in _GLIBCS if known <= minor), default=17)}"


def _compile(sandbox: Sandbox, arguments: Sequence[str]) -> str:
    while True:
        try:
            return sandbox.compile(arguments)
        except UvFailed as error:
            lines = str(error).splitlines()
            start = next((number for number, line in enumerate(lines) if line.startswith(("error", "  \xd7"))), 0)
            message = "\n".join(lines[start:]).removeprefix("error: ")
            if _UNREACHABLE.search(message):
                raise IndexUnreachable(message) from None
            if not sandbox.learn(message):
                raise Unresolvable(message) from None


def _pins(annotated: str) -> dict[str, Pin]:
    rows = re.findall(r"^([\w.-]+)(?:\[.*?\])?==([^\s;]+)[^#\n]*(?:# via (.*))?$", annotated, re.MULTILINE)
    names = {name for name, _, _ in rows}
    return {
        name: Pin(name, version, tuple(by for by in via.strip().split(", ") if by in names and by != name))
        for name, version, via in rows
    }


def _with_files(pins: dict[str, Pin], lock: str) -> dict[str, Pin]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    described = dict(pins)
    for package in tomllib.loads(lock).get("packages", ()):
        wheels = package.get("wheels", ())  # only those that the target can install
        file = max(wheels, key=_specificity) if wheels else package.get("sdist", {})
        described[package["name"]] = pins[package["name"]]._replace(
            url=file.get("url") or (Path(file["path"]).absolute().as_uri() if "path" in file else None),
            size=file.get("size"),
            uploaded=file["upload-time"].date() if "upload-time" in file else None,
            from_source=not wheels,
            sha256=file.get("hashes", {}).get("sha256"),
        )
    return described


def _specificity(wheel: dict[str, Any]) -> tuple[bool, bool, list[int]]:
    """Rank a wheel as installers do: a compiled one before a pure one, then the one for the newest glibc."""
    *_, abi, platform = (wheel.get("url") or wheel["path"]).split("-")
    return not platform.startswith("any"), abi.startswith("cp"), [int(n) for n in re.findall(r"_2_(\d+)", platform)]

"""Runs uv's resolver so that it cannot build anything. A source package's requirements are read from its files."""

import json
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from cudamend.index.sdists import Metadata, static_metadata
from cudamend.index.uv import uv_pip

_MOST_SOURCE_PACKAGES = 60
_MARK = "cudamend stopped a build in "
# Python runs this line before any other code. Only uv's question about the interpreter gets past it.
_GUARD = (
    "import os, sys; (sys.flags.isolated and os.getcwd() == os.environ.get('CUDAMEND_SCRATCH'))"
    f" or (os.write(2, b'{_MARK}' + os.fsencode(os.getcwd()).hex().encode() + b'\\n'), os._exit(1))\n"
)
# These choose other versions than a plain install would, or move uv out of its folder.
_IGNORED = re.compile(
    r"UV_(\w*CONSTRAINT|OVERRIDE|EXCLUDE|RESOLUTION|PRERELEASE|NO_BUILD\w*|NO_BINARY\w*|\w*PYTHON|TORCH_BACKEND|PROJECT"
    r"|WORKING_DIR\w*|\w*HASHES|NO_CONFIG|CONFIG_FILE)|PYTHON\w+"
)
_OWN_SETTINGS = b"no-build = false\n[pip]\nno-build = false\n"  # that setting silently backs off to old releases


def cache_folder(environ: Mapping[str, str]) -> Path:
    base = environ.get("XDG_CACHE_HOME") or environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    return Path(base, "cudamend").absolute()


class Sandbox:
    """A scratch folder for uv. `target` names the Python and platform, for which source packages are remembered."""

    def __init__(
        self, folder: Path, target: str, environ: Mapping[str, str], prefix: str | None, keeps_pages: bool = False
    ) -> None:
        self._folder, self._environ, self._prefix, self._keeps_pages = folder.resolve(), environ, prefix, keeps_pages
        self._cache_file = cache_folder(environ) / f"source-packages-{target}.json"
        self._known = self._read_cache()
        self._learned = 0
        try:
            self._python = _guarded_python(cache_folder(environ))  # uv remembers an interpreter that stays in place
        except OSError:
            self._python = _guarded_python(folder)

    def compile(self, arguments: Sequence[str]) -> str:
        variables = {name: value for name, value in self._environ.items() if not _IGNORED.fullmatch(name)}
        variables |= {"CUDAMEND_SCRATCH": str(self._folder), "UV_NO_WRAP": "1"}
        settings, named = self._folder / "uv.toml", self._environ.get("UV_CONFIG_FILE")
        own = Path(named).read_bytes() if named and os.path.isfile(named) else _OWN_SETTINGS
        settings.write_bytes(own + "".join(map(_table, self._known.values())).encode())
        if named or self._environ.get("UV_NO_CONFIG"):  # otherwise uv joins this file with the user's
            variables["UV_CONFIG_FILE"] = str(settings)
        fixed = ["--python", str(self._python), "--no-build-isolation", "--no-header", "--color", "never"]
        return uv_pip(
            ["compile", *fixed, *arguments], environ=variables, prefix=self._prefix, folder=str(self._folder),
            keep_in=settings if self._keeps_pages else None,
        )  # fmt: skip

    def learn(self, failure: str) -> bool:
        """Record the metadata of the source package that uv failed to build. Return whether a retry is worth it."""
        release = re.search(r"Failed to (?:download and )?build `([\w.-]+)==([^`\s]+)`", failure)
        if not release or f"{release[1]}=={release[2]}" in self._known or self._learned >= _MOST_SOURCE_PACKAGES:
            return False
        place = re.search(rf"{_MARK}([0-9a-f]+)", failure)
        unpacked = Path(os.fsdecode(bytes.fromhex(place[1]))) if place else None
        self._known[f"{release[1]}=={release[2]}"] = static_metadata(release[1], release[2], unpacked)
        self._learned += 1
        with suppress(OSError):  # without the cache the next run is only slower
            draft = self._cache_file.with_suffix(f".{self._folder.name}")
            draft.write_bytes(msgspec.json.encode(self._read_cache() | self._known))
            draft.replace(self._cache_file)
        return True

    def is_leaf(self, name: str, version: str) -> bool:
        known = self._known.get(f"{name}=={version}")
        return known is not None and known.requires is None

    def _read_cache(self) -> dict[str, Metadata]:
        try:
            return msgspec.json.decode(self._cache_file.read_bytes(), type=dict[str, Metadata])
        except (OSError, msgspec.DecodeError):
            return {}


def _table(metadata: Metadata) -> str:
    fields = {
        "name": metadata.name,
        "version": metadata.version,
        "requires-dist": metadata.requires or (),
        "provides-extras": metadata.extras,
    }
    return "\n[[dependency-metadata]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


def _guarded_python(parent: Path) -> Path:
    """Return the Python of an empty environment in which no build can start, recreating it if its guard is damaged."""
    root = parent / f"resolver-{zlib.crc32(os.fsencode(sys.base_prefix + sys.version)):08x}"
    windows = os.name == "nt"
    series = f"python{sys.version_info[0]}.{sys.version_info[1]}{'t' * ('t' in getattr(sys, 'abiflags', ''))}"
    guard = root / ("Lib" if windows else f"lib/{series}") / "site-packages/guard.pth"
    python = root / ("Scripts/python.exe" if windows else "bin/python")
    if not (python.exists() and guard.is_file() and guard.read_text() == _GUARD and (root / "pyvenv.cfg").is_file()):
        import venv

        damaged = root.exists()
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent) as aside:  # another run never sees it half made
            draft = Path(aside, "environment")
            venv.create(draft, symlinks=not windows)
            (draft / guard.relative_to(root)).write_text(_GUARD)
            if damaged:
                shutil.rmtree(root, ignore_errors=True)
            draft.rename(root)
    return python

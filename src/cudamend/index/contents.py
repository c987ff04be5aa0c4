"""Opens the files of a release on the index, fetching as little as the server allows. Nothing is built or run."""

import io
import os
import ssl
import tarfile
import tempfile
import zipfile
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from cudamend.index.pip_settings import for_uv
from cudamend.index.remote_zip import open_wheel
from cudamend.index.resolve import IndexUnreachable, Pin
from cudamend.index.sizes import with_sizes
from cudamend.index.uv import uv_pip

_LARGEST_WHOLE_WHEEL = 100 << 20
_LARGEST_SOURCE = 2 << 20  # a larger source package is seldom built without trouble
_LARGEST_UNPACKED = 64 << 20
_CODE = (".py", ".pyi")


def open_release(pin: Pin, python: str, environ: Mapping[str, str], prefix: str | None) -> zipfile.ZipFile | None:
    """Return its files as a wheel lays them out; None if it is too large to read, or no archive that can be read."""
    if pin.url is None:
        return None
    if pin.from_source:
        return _source_package(pin.url, environ) if (pin.size or 0) <= _LARGEST_SOURCE else None
    try:
        return open_wheel(pin.url, environ)
    except zipfile.BadZipFile:
        return None
    except (OSError, HTTPException):  # no range requests, or a login that only uv knows
        too_large = (with_sizes([pin])[0].size or 0) > _LARGEST_WHOLE_WHEEL
        return None if too_large else _whole_wheel(pin, python, environ, prefix)


def _whole_wheel(pin: Pin, python: str, environ: Mapping[str, str], prefix: str | None) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(), "w")
    with tempfile.TemporaryDirectory(prefix="cudamend-") as folder:
        options = ["--no-deps", "--only-binary", ":all:", "--python", python, "--target", "files"]
        uv_pip(["install", *options, f"{pin.name}=={pin.version}"], environ=environ, prefix=prefix, folder=folder)
        home = Path(folder, "files")
        for file in filter(os.path.isfile, home.rglob("*")):
            archive.writestr(file.relative_to(home).as_posix(), file.read_bytes() if file.suffix in _CODE else b"")
    return archive


def _source_package(url: str, environ: Mapping[str, str]) -> zipfile.ZipFile | None:
    trust = ssl.create_default_context(cafile=for_uv(environ)[0].get("SSL_CERT_FILE"))
    try:
        with urlopen(url, timeout=120, context=trust) as response:
            data = response.read(_LARGEST_SOURCE + 1)
    except (OSError, HTTPException) as error:
        raise IndexUnreachable(f"Failed to fetch {urlsplit(url).path.rpartition('/')[2]}: {error}") from None
    packed = io.BytesIO()
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as tar, zipfile.ZipFile(packed, "w") as archive:
            for member in tar if len(data) <= _LARGEST_SOURCE else ():
                if member.offset_data + member.size > _LARGEST_UNPACKED:
                    return None
                if member.isfile() and member.name.endswith(_CODE) and (file := tar.extractfile(member)):
                    path = member.name.partition("/")[2].removeprefix("src/").removeprefix("lib/")
                    if path not in archive.NameToInfo:
                        archive.writestr(path, file.read())
    except (tarfile.TarError, EOFError, OSError):
        return None
    return zipfile.ZipFile(packed) if archive.namelist() else None

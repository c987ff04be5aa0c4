"""A Stack saved as JSON, without what would identify a person or a machine."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from cudamend.model.findings import InputError
from cudamend.model.stack import Stack
from cudamend.model.version import Version

FORMAT = 1
LIMIT_MB = 20
_MEANINGFUL = re.compile(
    r"tensorflow|torch|jax|cupy|onnxruntime|nvidia|cuda|conda|python|usr|lib|local|wsl|stubs|compat|site"
    r"|packages|so|\d+"
)


class _Header(Struct):
    cudamend_snapshot: int


class _Snapshot(_Header):
    stack: Stack


def to_json(stack: Stack) -> str:
    facts = _redacted(msgspec.to_builtins(stack, enc_hook=str), _secrets())
    return msgspec.json.format(msgspec.json.encode({"cudamend_snapshot": FORMAT, "stack": facts}), indent=1).decode()


def from_json(source: str, chunks: Iterable[str]) -> Stack:
    text = ""
    for chunk in chunks:
        text += chunk
        if len(text) > LIMIT_MB * 1_000_000:
            raise InputError(f"{source} is over the {LIMIT_MB} MB limit for snapshots")
    text = re.sub(r"^```\w*", "", text.strip()).removesuffix("```").strip()
    if not text.startswith("{"):
        raise InputError(f"{source} holds a snapshot among other text; save the snapshot as a file of its own")
    content = text.encode(errors="replace")
    try:
        if (found := msgspec.json.decode(content, type=_Header).cudamend_snapshot) != FORMAT:
            raise InputError(f"{source} is a snapshot of format {found}, which needs a newer cudamend")
        stack = msgspec.json.decode(content, type=_Snapshot, dec_hook=lambda _, text: Version(text)).stack
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{source} is not a whole snapshot: {error}") from None
    if stack.inspection is None or stack.symptoms:
        raise InputError(f"{source} is not a snapshot that `cudamend snapshot` wrote")
    return stack


def _secrets() -> list[tuple[str, str]]:
    """Patterns and what replaces them, in order."""
    home, host = os.path.expanduser("~").rstrip("/"), socket.gethostname()
    names = {os.environ.get("USER"), os.environ.get("LOGNAME"), os.environ.get("SUDO_USER"), os.path.basename(home)}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names.add(getpass.getuser())
    return [
        (r"\b(GPU|MIG)-[0-9a-fA-F][\w/-]*", r"\1-xxxx"),
        (r"\b(?:hf_|gh[pousr]_|github_pat_|sk-|xox[abp]-|glpat-|AKIA)[\w-]{12,}", "TOKEN"),
        *([(rf"(?<![\w./-]){re.escape(home)}(?![\w.-])", "~")] if home else []),
        (r"/(home|Users)/(?:[^/:,]+(?=/)|[^/:\s]+)", r"/\1/USER"),
        *((_in_a_path(name), "USER") for name in sorted(filter(None, names - {"root"}))),
        *((_in_a_path(name), "HOST") for name in (host, host.partition(".")[0]) if name),
    ]


def _in_a_path(name: str) -> str:
    """A user called "torch" or "lib" must not change the packages and libraries, so those names are left alone."""
    if _MEANINGFUL.fullmatch(name):
        return r"(?!)"
    # A short name turns up inside other words by chance.
    return rf"(?<![A-Za-z]){re.escape(name)}" + (r"(?![A-Za-z])" if len(name) < 6 else "")


def _redacted(value: Any, secrets: list[tuple[str, str]]) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item, secrets) for item in value]
    if isinstance(value, str):
        value = value.encode(errors="replace").decode()  # a file name need not be text
    if isinstance(value, str) and ("/" in value or "GPU-" in value or "MIG-" in value or "(pid " in value):
        for pattern, replacement in secrets:
            value = re.sub(pattern, replacement, value)
    return value

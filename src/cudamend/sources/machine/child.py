"""Running a child process that may hang, crash or print anything."""

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec

A = TypeVar("A")
_MARKER = b"\ncudamend:"


class NoAnswer(Exception):
    """The message completes "the child ...": why there is no answer."""


def output_of(command: Sequence[str], seconds: float, environ: Mapping[str, str]) -> bytes:
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environ,
            start_new_session=True,
        )
    except OSError as error:
        raise NoAnswer(f"could not be started ({error.strerror})") from None
    try:
        output, errors = child.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"did not answer within {seconds:.0f} seconds") from None
    finally:
        # No waiting after this: a process stuck in the driver cannot die.
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode < 0 and _MARKER not in output:
        raise NoAnswer(f"crashed ({signal.strsignal(-child.returncode)})")
    if child.returncode > 0 and _MARKER not in output:
        lines = errors.decode(errors="replace").strip().splitlines() or [f"exit code {child.returncode}"]
        reason = next((line for line in reversed(lines) if "rror" in line), lines[-1])
        raise NoAnswer(f"failed ({reason.strip()[:200]})")
    return output


def answer_of(command: Sequence[str], seconds: float, environ: Mapping[str, str], kind: type[A]) -> A:
    """The answer of one of the scripts in `cudamend.target`."""
    line = output_of(command, seconds, environ).rpartition(_MARKER)[2].partition(b"\n")[0]
    try:
        # json, unlike msgspec, lets through the lone surrogates that stand for undecodable file names.
        return msgspec.convert(json.loads(line), kind)
    except (ValueError, msgspec.ValidationError):
        raise NoAnswer("gave no answer that could be read") from None

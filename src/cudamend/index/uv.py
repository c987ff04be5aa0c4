"""Running uv."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import click
from uv import find_uv_bin

from cudamend.index import refusals
from cudamend.index.pip_settings import addresses_in, for_uv
from cudamend.model.addresses import hidden_for

_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX")
_KEPT = 'cache-control = { api = "max-age=300", files = "max-age=300" }'


class UvFailed(Exception):
    """uv exited with an error. The message is uv's own, unless an index refused the login."""

    @property
    def unbuilt(self) -> str | None:
        """The package from an index whose build failed, if that is what stopped uv."""
        found = re.search(r"Failed to build `([\w.-]+)==", str(self))
        return found[1] if found else None


@cache
def _default_index() -> str:
    command = [find_uv_bin(), "pip", "compile", "-", "--no-config", "--no-header", "--emit-index-url", "--offline"]
    output = subprocess.run([*command, "--python", sys.executable], input="", capture_output=True, text=True).stdout
    return output.partition("--index-url ")[2].partition("\n")[0]


def uv_pip(
    arguments: Sequence[str],
    *,
    environ: Mapping[str, str] = os.environ,
    prefix: str | None = None,
    folder: str | None = None,
    progress: bool = False,
    keep_in: Path | None = None,
) -> str:
    """The output of `uv pip ARGUMENTS`, run in `folder`. `prefix` is the environment whose pip.conf counts.

    Without a folder it runs in an empty one, since uv would apply the overrides of a project around it.
    With `progress`, uv's downloads are listed on our standard error. No secret of an address leaves this function.
    `keep_in` is the file of settings that uv reads; with it, a mirror's answers count as fresh for some minutes.
    """
    variables, options = for_uv(environ, prefix)
    if "UV_INDEX" in variables and "UV_INDEX" not in environ:
        # uv looks for a preferred version only in the first index that has any file of it. pip's extra indexes
        # often hold just a few files, so the main one has to come first.
        main = variables.get("UV_DEFAULT_INDEX") or _default_index()
        variables["UV_INDEX"] = f"{main} {variables['UV_INDEX']}"
    variables |= {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1"}  # only `setup` may fetch a Python, after asking
    command = [find_uv_bin(), "pip", arguments[0], *options, *arguments[1:]]
    with tempfile.TemporaryDirectory(prefix="cudamend-", ignore_cleanup_errors=True) as neutral:
        own = _keeping_answers(variables, keep_in) if keep_in and environ.keys().isdisjoint(_INDEXES) else variables
        failed, output, message = _run(command, own, folder or neutral, progress)
    silent = () if options or (failed and "No solution found" not in message) else refusals.passed_over(variables)
    if failed:
        raise UvFailed(refusals.explained(message.strip() or "uv stopped without a message", silent))
    for refusal in silent:
        if refusal.of_login:
            _warn_once(f"Going on with the other indexes: {refusal.sentence}.")
    return output


def _keeping_answers(variables: dict[str, str], settings: Path) -> dict[str, str]:
    """Move the indexes into the settings, where uv can be told to keep their answers, and return the other variables.

    PyPI lets its pages be kept for ten minutes. Many mirrors say nothing, and then each run fetches them all again.
    """
    indexes = [
        (address, name == "UV_DEFAULT_INDEX") for name in _INDEXES for address in variables.get(name, "").split()
    ]
    if not all(re.fullmatch(r"(?a)(?:https?|file)://[\w.:/+-]*", address) for address, _ in indexes):
        return variables  # a login is not written into a file
    with settings.open("a", encoding="utf-8") as file:
        for address, is_default in indexes:
            file.write(f'\n[[index]]\nurl = "{address}"\ndefault = {str(is_default).lower()}\n{_KEPT}\n')
    return {name: value for name, value in variables.items() if name not in _INDEXES}


def _run(command: list[str], variables: dict[str, str], folder: str | None, progress: bool) -> tuple[bool, str, str]:
    """Return whether uv failed, its output, and what it wrote to standard error that has not been shown."""
    settings, message = addresses_in(variables), ""
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, env=variables, cwd=folder,
            encoding="utf-8", errors="replace",
        ) as child,
    ):  # fmt: skip
        try:
            for line in child.stderr or ():
                line = hidden_for(click.unstyle(line), settings)
                if not progress or message or line.startswith(("error", "  \xd7")):
                    message += line
                elif line.lstrip().startswith(("Download", "Buil", "warning")):
                    _show(line)
            child.wait()
        except BaseException:
            child.kill()
            raise
        output.seek(0)
        return child.returncode != 0, output.read(), message


def _show(line: str) -> None:
    with suppress(OSError):  # nobody may be reading
        click.echo(line, nl=False, err=True)


@cache
def _warn_once(sentence: str) -> None:
    _show(f"{sentence}\n")

"""Where the commands print."""

import os
import shutil
import sys
from typing import NoReturn

import click

from cudamend.render.terminal import Screen, printable

USAGE_ERROR = 2


def screen(name_sources: bool = False) -> Screen:
    unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    return Screen(shutil.get_terminal_size((120, 24)).columns, unicode, name_sources)


def show(text: str) -> None:
    """A log may hold characters that this console's code page lacks."""
    encoding = sys.stdout.encoding or "ascii"
    click.echo(text.encode(encoding, "replace").decode(encoding), color=False if os.environ.get("NO_COLOR") else None)


def show_json(text: str) -> None:
    click.echo(text.encode())


def refuse(message: str) -> NoReturn:
    click.echo(f"cudamend: {printable(message)}", err=True)
    sys.exit(USAGE_ERROR)

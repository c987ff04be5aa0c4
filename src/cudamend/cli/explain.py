"""cudamend explain"""

import os
import sys
from pathlib import Path

import click

from cudamend.cli import console
from cudamend.model.findings import InputError
from cudamend.report import report_on
from cudamend.sources.text import files, reader
from cudamend.sources.text.paste import Excerpt

_EXAMPLE = Path(__file__).parent.parent / "examples" / "colab.log"


@click.command()
@click.argument("paths", nargs=-1, metavar="FILE...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of text.")
@click.option("--example", is_flag=True, help="Explain the log that comes with cudamend.")
def explain(paths: tuple[str, ...], as_json: bool, example: bool) -> None:
    """Name the root cause in a log, a bug report or a notebook.

    FILE is - for standard input. Several files about one machine are read together.

    \b
    Examples:
      cudamend explain train.log
      python train.py 2>&1 | cudamend explain -
      cudamend explain train.ipynb nvidia-smi.txt pip-list.txt

    \b
    Exit codes:
      0  no error found       2  wrong usage or unreadable input
      1  an error found       3  nothing recognised
    """
    if not paths and not example:
        console.refuse("name a file, or - for standard input; `cudamend explain --example` shows what to expect")
    try:
        inputs = [_read(str(_EXAMPLE), _EXAMPLE.name)] if example else []
        inputs += [_read(path, os.fsencode(path).decode(errors="replace")) for path in dict.fromkeys(paths)]
    except InputError as error:
        console.refuse(str(error))
    stack, other_machines = reader.read(inputs)
    report = report_on(stack, other_machines)
    if as_json:
        console.show_json(report.to_json())
    else:
        sources = {excerpt.source for excerpts in inputs for excerpt in excerpts}
        console.show(console.screen(name_sources=len(sources) > 1).report(report, stack))
    sys.exit(report.exit_code)


def _read(path: str, name: str) -> list[Excerpt]:
    if path == "-":
        if sys.stdin is None:
            raise InputError("standard input is closed")
        if sys.stdin.isatty():
            end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
            click.echo(f"Paste the log, then press {end} on a line of its own.", err=True)
        name = "standard input"
    try:
        with click.open_file(path, "rb") as stream:
            return files.from_stream(name, stream)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None

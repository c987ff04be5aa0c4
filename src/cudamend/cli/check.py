"""cudamend check and cudamend snapshot"""

import click

from cudamend.cli import console
from cudamend.model.findings import InputError
from cudamend.model.stack import Stack


def examine(python: str | None) -> Stack:
    from cudamend.sources.machine import reader

    try:
        return reader.read(python)
    except InputError as error:
        console.refuse(str(error))


@click.command()
@console.python_option
@console.json_option
@console.verbose_option
def check(python: str | None, as_json: bool, verbose: bool) -> None:
    """Name the root cause from this machine, without importing any framework.

    It reads the installed files and works out what each framework will load. It changes nothing.

    \b
    Examples:
      cudamend check
      cudamend check --python ~/miniconda3/envs/train --verbose
    """
    console.answer(examine(python), as_json, verbose=verbose)


@click.command()
@console.python_option
def snapshot(python: str | None) -> None:
    """Print the facts that check gathers, as JSON without user names, host names or GPU UUIDs.

    \b
    Example:
      cudamend snapshot > machine.json
      cudamend explain machine.json train.log    # anywhere
    """
    from cudamend.sources.snapshot import to_json

    console.show_json(to_json(examine(python)))

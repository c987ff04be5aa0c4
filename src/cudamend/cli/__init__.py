"""The command line."""

import click

from cudamend import __version__
from cudamend.cli.explain import explain
from cudamend.cli.why import why


@click.group(commands=[explain, why], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cudamend")
def main() -> None:
    """Tells you why your training job cannot use the GPU, and how to repair it."""

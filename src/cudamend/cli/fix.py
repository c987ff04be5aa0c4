"""cudamend fix and cudamend undo"""

import click

from cudamend.cli import completion, console
from cudamend.cli.conversation import TerminalConversation, torch_index_option, yes_option
from cudamend.cli.explain import read_logs
from cudamend.system import native

_plan_option = click.option(
    "--plan", "accepted", metavar="ID", multiple=True, help="Do not ask, but go on only if the plan has this plan_id."
)


def fix_options(command: console.Command) -> console.Command:
    """Add the options that `cudamend fix` and `%cudamend fix` share."""
    logs = "Also act on what only this log shows."
    options = (
        click.option("--from", "logs", metavar="LOG", shell_complete=completion.files, multiple=True, help=logs),
        click.option("--change-versions", is_flag=True, help="Allow another version of a framework."),
        click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing."),
        yes_option,
        torch_index_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command(short_help="Repair the environment, without root.")
@console.python_option()
@fix_options
@_plan_option
@console.json_option
def fix(
    python: str | None, logs: tuple[str, ...], yes: bool, accepted: tuple[str, ...], as_json: bool, **flags: bool
) -> None:
    """Repair the environment, without root. It shows its plan and asks first; undo takes it back.

    What needs root or a restart is printed as commands, and never run.

    \b
    Examples:
      cudamend fix
      cudamend fix --python ~/envs/train --dry-run
      cudamend fix --from train.log --yes
      cudamend fix --change-versions
    """
    from cudamend.commands.fix import command
    from cudamend.render import repair
    from cudamend.sources.machine.reader import Machine

    options = command.FixOptions(read_logs(logs), accepted=accepted, **flags)
    machine = Machine(python)
    report, stack = command.fix(machine, options, TerminalConversation(yes, as_json, f"Plan for {machine.python}:"))
    same_python = f" --python {native.quote(python)}" if python else ""
    same_logs = "".join(f" --from {native.quote(log)}" for log in logs)
    console.finish(report, as_json, lambda screen: repair.fixed(screen, report, stack, same_python, same_logs))


@click.command(short_help="Take the last repair back.")
@console.python_option()
@click.option("--all", "everything", is_flag=True, help="Take back every repair, not only the last.")
@yes_option
@_plan_option
@console.json_option
def undo(python: str | None, everything: bool, yes: bool, accepted: tuple[str, ...], as_json: bool) -> None:
    """Take the last repair back, byte for byte, without the network.

    It refuses to destroy anything that has changed since.

    \b
    Example:
      cudamend undo --python ~/envs/train
    """
    from cudamend.commands.fix import undo as undo_command
    from cudamend.render import repair
    from cudamend.sources.machine.reader import Machine

    report = undo_command.undo(Machine(python), everything, TerminalConversation(yes, as_json), accepted)
    console.finish(report, as_json, lambda screen: repair.undone(screen, report))

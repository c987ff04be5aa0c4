"""Single things to do, free of any shell or package manager. An installer writes or carries them out."""

from msgspec import Struct

from cudamend.model.version import Version


class Action(Struct, frozen=True):
    """The base of all actions."""


class Install(Action, frozen=True):
    requirements: tuple[str, ...]
    upgrade: bool = False
    afresh: bool = False  # replace the files even if this version is installed
    alone: bool = False  # without their own requirements
    isolated: bool = True  # a source package is built in an environment of its own
    folder: str | None = None  # instead of the environment
    backend: str | None = None  # the label of one of the framework's own indexes, such as "cu126"
    replacing: tuple[str, ...] = ()  # packages whose installed build has the same version, and has to go all the same
    holding: tuple[str, ...] = ()  # packages that stay at whatever version is installed
    from_source: bool = False  # compiled here, even if there is a wheel
    wheels_only: bool = False  # a release without a wheel is passed over
    minor_of: str = ""  # the installed module whose minor release the one requirement has to share


class Uninstall(Action, frozen=True):
    names: tuple[str, ...]


class CondaInstall(Action, frozen=True):
    specs: tuple[str, ...]


class SystemInstall(Action, frozen=True):
    """Install with the system's package manager, by Debian's names. `on_host` is for the driver's side."""

    packages: tuple[str, ...]
    on_host: bool = False


class NewEnvironment(Action, frozen=True):
    """Make and activate one. The actions after it are for that environment."""

    python: Version


class ListPackages(Action, frozen=True):
    only_conflicts: bool = False


class SetVariable(Action, frozen=True):
    name: str
    value: str


class UnsetVariable(Action, frozen=True):
    name: str


class ComputeVariable(Action, frozen=True):
    """Set a variable to the value of one of cudamend's own Python expressions."""

    name: str
    modules: str
    expression: str
    prepend: bool = False


class SearchFolder(Action, frozen=True):
    """Put a folder first on the loader's search path, or on the path in `variable`."""

    folder: str
    variable: str | None = None


class SearchWheels(Action, frozen=True):
    """Put NVIDIA's wheels first on the loader's search path: the environment's, or those in `folder`."""

    folder: str | None = None


class SearchConda(Action, frozen=True):
    """Put the conda environment's libraries first on the loader's search path."""


class Run(Action, frozen=True):
    """Run one of cudamend's own commands where the job runs. Each {} stands for an argument, which is quoted."""

    command: str
    arguments: tuple[str, ...] = ()
    as_root: bool = False
    where: str = ""  # such as "in the container", if the Stack does not imply it


def run_setup(*requirements: str) -> Run:
    """Return the command that makes a second environment. The failed job's own may be in `setup`'s usual folder."""
    return Run("cudamend setup" + " {}" * len(requirements) + " --dir gpu-env", requirements)


class RunInTerminal(Action, frozen=True):
    """Run a command that changes or inspects the machine. Even a notebook's user types it in a terminal."""

    command: str
    where: str = ""  # such as "on the GPU's node"; for a job in a container it is the host, unless this says otherwise


class RunPython(Action, frozen=True):
    """Run cudamend's own code, which has single quotes only. With `apart`, a notebook starts a new process for it."""

    code: str
    apart: bool = False


LOG = "LOG"  # stands in a command for the name of the user's file
WHAT_LOG_IS = f"{LOG} is the file that holds this error"
FIX_FROM_LOG = f"fix --from {LOG}"


class RunCudamend(Action, frozen=True):
    """Run a command of cudamend on the same Python. `python` names it where the Stack does not."""

    command: str
    python: str | None = None

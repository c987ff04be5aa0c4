"""pip, which also serves the user site, conda's environments and a portable Python. The others build on it."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from cudamend.catalog.systems import GUARDING_THEIR_PYTHON
from cudamend.installers import pip
from cudamend.installers.printing import own_index
from cudamend.installers.shell import Shell, literal
from cudamend.model.actions import Install, ListPackages, Uninstall
from cudamend.model.stack import Stack
from cudamend.model.version import Version

Changes = Sequence[Install | Uninstall]
_FIRST_PYTHON_WITH_UV = "3.8"


class Pip:
    """Writes the commands of one remedy. `notes` collects the sentences that they need."""

    where = ""  # where its commands have to be typed
    has_python = True  # whether the user can start the job's Python
    keeps_project = False  # whether it still manages the environment after a change of Python

    def __init__(self, stack: Stack) -> None:
        self.stack, self.shell = stack, Shell(stack)
        self.notes: list[str] = []

    def words(self, *words: str) -> str:
        return " ".join(map(self.shell.quote, words))

    def pip(self, arguments: Sequence[str]) -> str:
        words = self.words(*arguments)
        return f"%pip {words}" if self.shell.kind == "notebook" else self.shell.run(f"python -m pip {words}")

    def listing(self, action: ListPackages) -> list[str]:
        return [self.pip(pip.arguments(action))]

    def change(self, changes: Changes) -> list[str]:
        """Write installs and uninstalls that follow each other."""
        return [command for action in changes for command in self.with_pip(action)]

    def with_pip(self, action: Install | Uninstall) -> Iterator[str]:
        if isinstance(action, Uninstall):
            yield self.pip(pip.arguments(action))
            return
        for part in own_index.split(self.stack, action):
            # To pip, another build of the same release is no change. Forced as a whole, it would replace NumPy too.
            if part.address and own_index.may_count_as_installed(self.stack, part.install):
                self.notes.append("The forced install replaces the build, and the next line adds what that needs")
                yield self.pip(
                    pip.arguments(structs.replace(part.install, afresh=True, alone=True), index=part.address)
                )
            yield self.install(part)

    def install(self, part: own_index.Part, for_uv: bool = False) -> str:
        """Write one install, with a pin for each package that it must not move."""
        action = part.install
        if action.minor_of:
            return self._with_minor(part, for_uv)
        if action.holding and self.shell.kind == "cmd":  # which cannot put a command's output into a line
            action = structs.replace(action, holding=(), alone=True)
        pins = "".join(f" {self._installed(name)}" for name in action.holding)
        return self.pip(pip.arguments(action, for_uv, part.address)) + pins

    def _with_minor(self, part: own_index.Part, for_uv: bool) -> str:
        (name,), module = part.install.requirements, part.install.minor_of
        action = structs.replace(part.install, alone=True)
        if self.shell.kind == "cmd":
            self.notes.append(f"Add ==X.Y.* to {name}, where X.Y is the release of {module}")
            return self.pip(pip.arguments(action, for_uv))
        code = f"import {module} as m;print('.'.join(m.__version__.split('.')[:2]))"
        command = self.pip(pip.arguments(structs.replace(action, requirements=()), for_uv))
        return f'{command} "{name}==$({self.shell.in_new_python(code)}).*"'

    def _installed(self, name: str) -> str:
        python = self.stack.platform.python
        code = f"import importlib.metadata as m;print(m.version({literal(name)}))"
        if python and python.value.below("3.8"):
            code = f"import pkg_resources as m;print(m.get_distribution({literal(name)}).version)"
        return f'"{literal(name)[1:-1]}==$({self.shell.in_new_python(code)})"'

    def conda(self, specs: Sequence[str]) -> list[str] | None:
        """Return None if the user has no conda."""
        return [self.shell.conda(*specs)] if self.shell.conda_program else None

    def new_environment(self, python: Version) -> list[str]:
        if conda := self.shell.conda_program:
            return [f"{conda} create -y -n gpu -c conda-forge python={python} pip", f"{conda} activate gpu"]
        activate = {"powershell": r".\gpu-env\Scripts\Activate.ps1", "cmd": r"gpu-env\Scripts\activate.bat"}.get(
            self.shell.kind, f". gpu-env/{'Scripts' if self.shell.windows else 'bin'}/activate"
        )
        return [*self.uv(f"venv --seed --python {python} gpu-env"), activate]

    def uv(self, arguments: str) -> list[str]:
        """Get uv, which can fetch another Python, and run it."""
        present = self.stack.platform.python
        if present and present.value.below(_FIRST_PYTHON_WITH_UV):
            # Its wheel refuses this Python, but the program in it needs none.
            program = r".\uv-tool\bin\uv" if self.shell.windows and self.shell.kind != "posix" else "uv-tool/bin/uv"
            return [self.pip(pip.program_only("uv", "uv-tool")), f"{program} {arguments}"]
        return [self.pip(pip.arguments(Install(("uv",)))), self.shell.run(f"python -m uv {arguments}")]


class UserSite(Pip):
    """The packages are in the user's own folder, and hide any others that Python has."""

    def pip(self, arguments: Sequence[str]) -> str:
        installs = arguments[0] == "install" and not pip.has_target(arguments)
        command = super().pip([arguments[0], "--user", *arguments[1:]] if installs else arguments)
        if not (self._guarded() and (installs or arguments[0] == "uninstall")):
            return command
        self.notes.append("The variable lets pip change your own folder, ~/.local, and the system's files stay")
        return f"PIP_BREAK_SYSTEM_PACKAGES=1 {command}"  # an old pip refuses the option, and ignores the variable

    def _guarded(self) -> bool:
        """Whether pip may refuse even the user site (PEP 668), as from Debian 12 and Ubuntu 23.04 on."""
        platform = self.stack.platform
        guards = platform.distribution and platform.distribution.value in GUARDING_THEIR_PYTHON
        return bool(
            guards and platform.python and not platform.python.value.below("3.11") and self.shell.kind == "posix"
        )


class Portable(Pip):
    """A program's own Python. Its launcher leaves out the user site, so pip must not count what lies there."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        if stack.platform.interpreter and stack.platform.interpreter.value.startswith("."):
            self.where = "in the program's folder"

    def pip(self, arguments: Sequence[str]) -> str:
        return self.shell.run(f"python -s -m pip {self.words(*arguments)}")

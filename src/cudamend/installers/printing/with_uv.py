"""uv: an environment that it made, which has no pip, and its projects."""

from collections.abc import Iterator, Sequence

from cudamend.installers import pip
from cudamend.installers.pip import name_of
from cudamend.installers.printing import own_index
from cudamend.installers.printing.project import NEVER, Project, ProjectEdit, toml_edit
from cudamend.installers.printing.with_pip import Pip
from cudamend.installers.shell import literal
from cudamend.model.actions import Install, Uninstall
from cudamend.model.version import Version


class Uv(Pip):
    def pip(self, arguments: Sequence[str]) -> str:
        # Left to itself, uv takes the active environment or the folder's .venv, as it did for the job.
        known = self.stack.inspection or self.stack.platform.interpreter
        aim = f" --python {self.shell.interpreter}" if known else ""
        return self.shell.run(f"uv pip {self.words(*arguments)}{aim}")

    def with_pip(self, action: Install | Uninstall) -> Iterator[str]:
        if isinstance(action, Uninstall):
            yield self.pip(pip.arguments(action, for_uv=True))
            return
        for part in own_index.split(self.stack, action):
            yield self.install(part, for_uv=True)

    def uv(self, arguments: str) -> list[str]:
        return [self.shell.run(f"uv {arguments}")]


class UvProject(Project, Uv):
    def in_project(self, change: ProjectEdit) -> Iterator[str]:
        if edits := list(self._edits(change)):
            code = toml_edit("'pyproject.toml'", "tool.uv", edits)
            yield self.shell.run(f'uv run --no-project --with tomlkit python -c "{code}"')
        installs = [part.install for part in change.parts]
        if installs[1:] and installs[0].isolated and not installs[-1].isolated:  # the build needs its tools in place
            yield self.shell.run(f"uv add {self.words(*installs.pop(0).requirements)}")
        wanted = [requirement for install in installs for requirement in install.requirements]
        options = [word for install in installs for word in pip.options_of_uv_add(install)]
        # `uv add` removes nothing, and a later sync that did would take shared files along.
        exact = edits or change.again
        if wanted:
            yield self.shell.run(f"uv add {self.words(*(['--no-sync'] if exact else []), *options, *wanted)}")
        if overridden := self._overridden({*map(name_of, wanted)}):
            self.notes.append(
                f"If override-dependencies in pyproject.toml names {overridden}, take that out first: it wins over "
                "`uv add`"
            )
        if exact:
            # The build happens here, and `uv add` does not save its options.
            yield self.shell.run(f"uv {self.words('sync', *options, *pip.reinstalling(change.again))}")
        for install in change.apart:
            yield from self.with_pip(install)

    def _overridden(self, names: set[str]) -> str:
        """Name the packages of a declared requirement that the environment does not meet."""
        for one in self.stack.inspection.requirements if self.stack.inspection else ():
            from packaging.specifiers import SpecifierSet  # a paste does without it

            version = self.stack.version_of(one.name)
            if names & {one.by, one.name} and version and not SpecifierSet(one.specifier).contains(str(version), True):
                return f"{one.by} or {one.name}"
        return ""

    def _edits(self, change: ProjectEdit) -> Iterator[str]:
        """Yield the statements for what uv has no command: overrides, and an index that serves only some packages."""
        overrides = [f"{literal(name)}+'; '+{NEVER}" for name in (*change.twins, *change.dropped)]
        for install, index, name in change.parts:
            if install.alone and not install.afresh:  # meant to go against what other packages declare
                overrides += map(literal, install.requirements)
            if index:
                self.notes.append(f"The first line adds the index {name} to pyproject.toml, for these packages alone")
                entry = f"dict(name={literal(name)},url={literal(index)},explicit=True)"
                yield "i=t.setdefault('index',tomlkit.aot())"
                yield f"{literal(name)} in [x.get('name') for x in i] or i.append({entry})"
                yield "s=t.setdefault('sources',dict())"
                for package in map(name_of, install.requirements):
                    yield f"s[{literal(package)}]=tomlkit.inline_table().add('index',{literal(name)})"
        if overrides:
            yield f"t.setdefault('override-dependencies',[]).extend([{','.join(overrides)}])"

    def new_environment(self, python: Version) -> list[str]:
        self.note_python(python)
        return self.uv(f"python pin {python}")

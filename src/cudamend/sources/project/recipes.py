"""Follows the recipes that a project's README names, or else the usual files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cudamend.catalog import conda_names, images, product_images
from cudamend.catalog.modules import BUILT_FROM, OPENCV
from cudamend.frameworks import Framework, providing
from cudamend.model.report import InputError
from cudamend.model.stack import Fact, Origin
from cudamend.model.version import Version
from cudamend.sources.project import readme, scripts
from cudamend.sources.project.declared import CondaSpec, Declared, Repository, refuse_contradictions
from cudamend.sources.recipe import bases, conda, dockerfile, pip, projects, pythons, setup_py
from cudamend.sources.recipe.bases import RecipeContext
from cudamend.sources.recipe.files import Document
from cudamend.sources.recipe.requirements import PipRequest, RequirementsReader, holds, parse
from cudamend.sources.recipe.session import options
from cudamend.sources.recipe.system import WrittenRequirement, absolute
from cudamend.system.files import text_of

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_ENVIRONMENTS = ("environment.yml", "environment.yaml", "env.yml", "env.yaml", "conda.yml", "conda.yaml")
_OTHER_ENVIRONMENTS = ("*.y*ml", "env*/*.y*ml", "conda*/*.y*ml")
_REQUIREMENTS = ("requirements.txt", "requirements/base.txt", "requirements/runtime.txt")
USUAL_FILES = ("README.md", "requirements.txt", *BUILD_FILES, *_ENVIRONMENTS)
_NOT_FOR_RUNNING = re.compile(r"(?i)(?:^|[/_.-])(?:docs?|tests?|dev|tpu|cpu|rocm|mac\w*|examples?)(?:[/_.-]|$)")
_CONDA_ITSELF = re.compile(r"(?:(?:ana)?conda|(?:lib)?mamba(?:py)?|pycosat|menuinst)(?:-|$)")
_PLACES = ("-f", "--find-links", "--extra-index-url")
_OF_A_FRAMEWORK = re.compile(r"pytorch\.org/|/jax-releases/")  # these have only builds that the release tables know
_INSTALLERS = ("pip", "uv", "wheel", "virtualenv", "poetry")
_MOST_SCRIPTS = 10


def read(setting: RecipeContext, folder: Path, named: tuple[Path, ...] = ()) -> Declared:
    """Read the `named` recipes alone, if there are any. Raises InputError for recipes that contradict each other."""
    reading = _Reading(setting, folder)
    manual = next(
        (file for file in sorted(folder.glob("[Rr][Ee][Aa][Dd][Mm][Ee]*"), key=_plainness) if file.is_file()), None
    )
    document = None
    with suppress(InputError):  # the recipes do without a README that cannot be read
        document = setting.files.read(manual) if manual else None
    if document:
        reading.found.started = list(dict.fromkeys(readme.started(document)))
        reading.found.imported = list(dict.fromkeys(readme.imported(document)))
        reading.found.mentioned = readme.mentioned(document)
    for path in named:
        reading.recipe(path)
    if not named:
        reading.follow(reading.instructions(document) if document else [])
        reading.usual_files()
        if document and not reading.has_recipe:
            reading.readme_of_part(document)
    return reading.result()


def _plainness(file: Path) -> tuple[bool, int]:
    return file.suffix.lower() != ".md", len(file.name)


class _Reading:
    def __init__(self, setting: RecipeContext, folder: Path) -> None:
        self._setting, self.found = setting, Declared(folder)
        self._system = bases.from_folder(setting._replace(machine=None), folder / "README", None)
        self._reader = RequirementsReader(
            self._system, PipRequest(self._system.origin, flags={"--locked"}), self._system.workdir
        )
        self._request = self._reader.request
        self._typed: list[WrittenRequirement] = []  # on a command line, where a recipe's word counts for more
        self._has_list = self._package_has_needs = False
        self._scripts: set[Path] = set()
        self._passed_over: list[Path] = []  # lists that the README installs, and whose names suggest other work

    @property
    def has_recipe(self) -> bool:
        """A command that installs a tool or two is none."""
        return bool(self._request.wanted or self._package_has_needs or any(providing(one.name) for one in self._typed))

    def _place(self, path: Path) -> str:
        return absolute(Path(os.path.relpath(path, self.found.folder)).as_posix(), self._system.workdir)

    def _open(self, path: Path) -> Document:
        self._setting.files.read(path)  # raises the error for a file that cannot be read
        if (document := self._system.open(self._place(path), "/")) is None:
            raise InputError(f"{path} is no plain file")
        self.found.files.append(path)
        return document

    def recipe(self, path: Path) -> None:
        if path in self.found.files:
            return None
        if path.name in (*BUILD_FILES, "uv.lock", "poetry.lock"):
            self._setting.files.read(path)
            return self._package(path.parent, set())
        document, self._has_list = self._open(path), True
        if path.suffix.lower() in (".yml", ".yaml"):
            self._environment(path, document)
        elif "dockerfile" in path.name.lower():
            self._dockerfile(document)
        else:
            self._reader.file(document)
            self.found.python = self.found.python or pythons.stated(self._setting, path, document)
        return None

    def _environment(self, path: Path, document: Document) -> None:
        self.found.environment = path
        before, own = len(self._request.wanted), list[WrittenRequirement]()
        reader = RequirementsReader(self._system, self._request, self._place(path.parent))
        for text, origin in conda.entries(document, reader):
            self._conda(text, origin, own)
        of_pip = {one.name for one in self._request.wanted[before:] if one.requirement.specifier}  # pip runs last
        self._request.wanted += [one for one in own if one.name not in of_pip]

    def _conda(self, text: str, origin: Origin, into: list[WrittenRequirement]) -> None:
        name, specifier, build = conda.as_requirement(text)
        if _CONDA_ITSELF.match(name):  # an export of the base environment lists it
            return
        if name and name != "python" and (own_name := re.search(r"[\w.-]+", text.rpartition("::")[2])):
            self.found.conda.append(CondaSpec(own_name[0].lower(), name, specifier, text, origin))
        if name == "python" and (series := re.fullmatch(r"==(3\.\d{1,2})\b.*", specifier)):
            self.found.python = Fact(Version(series[1]), origin)
        elif name == "python":
            self.found.python_range = specifier
        elif conda_names.is_program(name):
            self.found.programs.append(name)
        elif name and (own := conda_names.on_index(name)) and (not build or re.search(r"py|\*", build)):
            # OpenCV's wheels add a fourth number to the library's version.
            open_end = ".*" * (own in OPENCV and specifier.startswith("==") and specifier.count(".") == 2)
            into.append(parse(own + specifier + open_end * ("*" not in specifier), origin, text, "fixed"))
            self.found.of_conda.add(own)

    def _dockerfile(self, document: Document) -> None:
        for step in dockerfile.instructions(document, self._setting.files.budget):
            text, origin = step.script.text.strip(), step.origin
            if step.name == "RUN":
                block = Document(document.source, [f"    {line}" for line in text.split("\n")], origin.line or 1)
                self.follow(readme.install_commands(block, self._installs))
            elif step.name == "FROM" and (image := images.image(name := text.split()[0]) or product_images.image(name)):
                self.found.python = Fact(image.python, origin) if image.python else self.found.python
                self._typed += [parse(pin, origin, pin, "fixed") for pin in image.packages if "==" in pin]

    def instructions(self, manual: Document) -> list[readme.Command]:
        """Return the README's commands or, if it has none, those of the page on installing that it links to."""
        commands = readme.install_commands(manual, self._installs)
        guides = (self.found.folder / name for name in readme.linked_guides(manual) if not commands)
        if guide := next((path for path in guides if os.path.isfile(path) and self._is_inside(path)), None):
            with suppress(InputError):
                page = self._setting.files.read(guide)
                self.found.mentioned |= readme.mentioned(page)
                return readme.install_commands(page, self._installs)
        return commands

    def readme_of_part(self, manual: Document) -> None:
        """Follow the README of the first linked folder that says how to install."""
        for name in dict.fromkeys(readme.linked_folders(manual)):
            found = self._script_at(self.found.folder, f"{name}/README.md")
            if found and found[0].parent != self.found.folder and (commands := readme.install_commands(found[1])):
                self.found.started = self.found.started or list(dict.fromkeys(readme.started(found[1])))
                self.found.mentioned |= readme.mentioned(found[1])
                return self.follow(commands, found[0].parent)
        return None

    def follow(self, commands: list[readme.Command], start: Path | None = None) -> None:
        top = self.found.folder
        here = start or top
        clones, has_cloned = {top.resolve().name}, False
        for words, origin in commands:
            if words[:2] == ["git", "clone"]:
                # The first clone is the project's own, whatever its folder is called now.
                if not ((has_cloned or self.found.files) and self._clone(words[2:], here, origin)):
                    clones |= {word.rstrip("/").removesuffix(".git").rpartition("/")[2] for word in words[2:]}
                has_cloned = True
            elif words[0] == "cd" and words[1:]:
                first, _, rest = words[1].removeprefix("./").partition("/")
                # The clone often holds a package of its own name.
                inner = (top / rest,) if first in clones and here == top else (here / words[1], top / words[1])
                places = (Path(os.path.normpath(one)) for one in inner)
                inside = (one for one in places if self._is_inside(one))
                here = next((one for one in inside if os.path.isdir(one) or self._repository_at(one)), top)
            else:
                self._command(words, here, origin)

    def _command(self, words: list[str], here: Path, origin: Origin) -> None:
        start = next((at for at, word in enumerate(words) if word in ("pip", "pip3", "conda", "mamba")), None)
        self.found.is_isolated &= {"--no-build-isolation", "setup.py"}.isdisjoint(words)
        if words[:2] == ["git", "clone"]:
            self._clone(words[2:], here, origin)
        elif words[:2] == ["git", "checkout"] and words[2:] and (clone := self.found.clones.get(here)):
            self.found.clones[here] = clone._replace(address=f"{clone.address.partition('@')[0]}@{words[-1]}")
        elif started := readme.install_script(words):
            self._script(started[0], started[1:], here)
        elif words[:2] in (["uv", "sync"], ["uv", "run"], ["poetry", "install"]) and self._is_inside(here):
            self._package(here, pip.extras_in(options(words, pip.VALUED)[0]))
        elif "setup.py" in words and {"install", "develop"} & {*words}:
            self._local(here, set(), origin)
            script = text_of(here / "setup.py") if os.path.isfile(here / "setup.py") else ""
            self.found.switches[here] = [word for word in words if word.startswith("--") and word in script]
        elif _is_left_to_user(words):
            self.found.left_to_user.append(origin)
        elif start is not None and {"install", "create", "update"} & {*words[start + 1 : start + 3]}:
            follow = self._pip if "pip" in words[start] else self._conda_command
            rest = [word for word in words[start + 1 :] if word not in ("install", "create", "update", "env")]
            follow(rest, here, origin)

    def _file_at(self, here: Path, name: str) -> Path | None:
        path = next((base / name for base in (here, self.found.folder) if os.path.isfile(base / name)), None)
        return Path(os.path.normpath(path)) if path and self._is_inside(path) else None

    def _script_at(self, here: Path, name: str) -> tuple[Path, Document] | None:
        with suppress(InputError):  # the other recipes do without a script that cannot be read
            if not _NOT_FOR_RUNNING.search(name) and (path := self._file_at(here, name)):
                return path, self._setting.files.read(path)
        return None

    def _installs(self, name: str) -> bool:
        found = self._script_at(self.found.folder, name)
        return bool(found and readme.INSTALLS.search(found[1].text))

    def _script(self, name: str, arguments: Sequence[str], here: Path) -> None:
        found, top = self._script_at(here, name), self.found.folder
        if found is None or found[0] in self._scripts or len(self._scripts) >= _MOST_SCRIPTS:
            return
        self._scripts.add(found[0])
        self.found.mentioned |= readme.mentioned(found[1])
        place, folder = (Path(os.path.relpath(one, top)).as_posix() for one in (found[0], here))
        followed = scripts.follow(found[1], place, folder, arguments, self._system)
        self.found.undecided += followed.undecided
        for step in followed.steps:
            self._command(step.words, Path(os.path.normpath(top / step.folder)), step.origin)

    def _clone(self, words: list[str], here: Path, origin: Origin) -> bool:
        """Record the clone, unless the user has made it. Return whether it is of another repository."""
        given, others = options(words, ("-b", "--branch", "--depth"))
        if not (address := others and re.fullmatch(r"https://[^@#]+/([\w.-]+?)(?:\.git)?/?", words[others[0]])):
            return False
        name, place = canonicalize_name(address[1]), here / (words[others[1]] if others[1:] else address[1])
        if canonicalize_name(self.found.folder.resolve().name).startswith(name) or self._is_itself(name):
            return False
        if not any(place.glob("*")):
            branch = next((f"@{value}" for option, value, _ in given if option in ("-b", "--branch")), "")
            self.found.clones[Path(os.path.normpath(place))] = Repository(name, f"git+{address[0]}{branch}", origin)
        return True

    def _repository_at(self, folder: Path) -> Repository | None:
        for place, clone in self.found.clones.items():
            if folder.is_relative_to(place):
                below = f"#subdirectory={folder.relative_to(place).as_posix()}" * (folder != place)
                return clone._replace(address=clone.address + below)
        return None

    def _is_inside(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.found.folder))

    def _is_itself(self, name: str) -> bool:
        folder = self.found.folder
        return name in (canonicalize_name(folder.resolve().name), *_names_of(folder)) and _is_package(folder)

    def _named_file(self, here: Path, name: str) -> None:
        if (path := self._file_at(here, name)) and _NOT_FOR_RUNNING.search(name):
            self._passed_over.append(path)
        elif path:
            self.recipe(path)

    def _pip(self, words: list[str], here: Path, origin: Origin) -> None:
        given, others = options(words, pip.VALUED)
        if "--no-deps" in words and not any(word.startswith((".", "-e", "-r")) for word in words):
            self.found.left_to_user.append(origin)  # its requirements are known not to fit the project's
            return
        for name, value, _ in given:
            if name in ("-r", "--requirement"):
                self._named_file(here, value)
            elif name in _PLACES and "://" in value and not _OF_A_FRAMEWORK.search(value):
                self._request.indexes.append(Fact(value, origin))
        before = len(self._request.wanted)
        for text in [
            *(value for name, value, _ in given if name in ("-e", "--editable")),
            *(words[at] for at in others),
        ]:
            place, _, listed = text.partition("]")[0].partition("[")
            extras = set(re.findall(r"[\w.-]+", listed))
            name = canonicalize_name(re.sub(r".*/|\.git\b.*|[<>=@].*", "", place.partition("#")[0]))
            if self._is_itself(name):
                self._package(self.found.folder, extras)
            elif "://" not in text and (place.startswith(".") or "/" in place or here / place in self.found.clones):
                self._local(Path(os.path.normpath(here / place)), extras, origin)
            else:
                with suppress(InputError):  # a README has placeholders
                    self._reader.requirement(text, origin, text, "fixed")
        self._typed += self._request.wanted[before:]
        del self._request.wanted[before:]

    def _conda_command(self, words: list[str], here: Path, origin: Origin) -> None:
        given, others = options(words, conda.VALUED)
        for name, value, _ in given:
            if name in ("-f", "--file"):
                self._named_file(here, value)
        for at in others:
            self._conda(words[at], origin, self._typed)

    def _local(self, folder: Path, extras: set[str], origin: Origin) -> None:
        if repository := self._repository_at(folder):
            self._request.addresses.append(repository)
        elif _is_package(folder) and self._is_inside(folder):
            self._package(folder, extras)
        elif self._is_inside(folder) and folder != self.found.folder:
            self.found.absent.append((os.path.relpath(folder, self.found.folder), origin))

    def _package(self, folder: Path, extras: set[str]) -> None:
        if folder in self.found.packages or not _is_package(folder):
            return
        self.found.packages.append(folder)
        toml, script, cfg = (
            self._open(folder / name) if os.path.isfile(folder / name) else None for name in BUILD_FILES
        )
        allowed = (toml and projects.python_range(toml)) or (script and setup_py.python_range(script))
        self.found.python_range = self.found.python_range or allowed or ""
        reader, before = RequirementsReader(self._system, self._request, self._place(folder)), len(self._request.wanted)
        done = (toml and projects.read_pyproject(reader, toml, extras)) or (
            cfg and projects.read_cfg(reader, cfg, extras)
        )
        self._request.addresses += _git_sources(toml, extras) if toml else ()
        if script and not done:
            setup_py.read(reader, script, extras)
        self._package_has_needs |= folder == self.found.folder and len(self._request.wanted) > before

    def usual_files(self) -> None:
        folder = self.found.folder
        if not (self._has_list or (self.found.packages and self._request.wanted)):
            self._package(folder, set())
            patterns = (*_REQUIREMENTS, *_ENVIRONMENTS, *["*/requirements.txt"] * (not self._package_has_needs))
            lists = (file for pattern in patterns for file in sorted(folder.glob(pattern)))
            usable = (
                file
                for file in lists
                if file.is_file() and not _NOT_FOR_RUNNING.search(file.parent.name if file.parent != folder else "")
            )
            file = next(usable, None)
            is_wanted = file and (not self._request.wanted or file == folder / "requirements.txt")
            if file and is_wanted and not self._is_for_other_work(file):
                self.recipe(file)
        if not (self._request.wanted or any(providing(one.name) for one in self._typed)):
            others = (file for pattern in _OTHER_ENVIRONMENTS for file in sorted(folder.glob(pattern)))
            plain = (file for file in others if file.is_file() and not _NOT_FOR_RUNNING.search(file.name))
            if file := next((file for file in plain if re.search(r"(?m)^dependencies:", text_of(file))), None):
                self.recipe(file)
        if not (self._request.wanted or self._package_has_needs) and (
            file := next(filter(os.path.isfile, (folder / "Dockerfile", folder / "docker/Dockerfile")), None)
        ):
            self.recipe(file)
        if not self.has_recipe:
            for file in list(filter(_frameworks_in, self._passed_over))[:1]:
                self.recipe(file)
        self.found.python = self.found.python or pythons.stated(self._setting, folder / "README", None)

    def _is_for_other_work(self, file: Path) -> bool:
        """Whether a list that the README passes over has a framework beside those of the package that it installs."""
        own = {providing(one.name) for one in self._typed if self._package_has_needs} - {None}
        return bool(own and _frameworks_in(file) - own)

    def result(self) -> Declared:
        found, request = self.found, self._request
        for address in [one for one in request.addresses if self._is_itself(one[0]) and "subdirectory=" not in one[1]]:
            request.addresses.remove(address)
            self._package(found.folder, set())
        for project in request.projects:  # it grows as they are read
            place = Path(os.path.normpath(found.folder / (project.requirement.url or ".")))
            self._local(place, set(project.requirement.extras), project.origin)
        python = found.python.value if found.python else None
        declared, on_lines = (
            [one for one in listed if not one.requirement.marker or holds(str(one.requirement.marker), python)]
            for listed in (request.wanted, self._typed)
        )
        refuse_contradictions([one for one in declared if one.name not in found.of_conda])
        named = {one.name for one in declared if one.requirement.specifier}
        typed = {one.name: one for one in on_lines if one.name not in named}  # in the order of first mention
        typed |= {one.name: one for one in reversed(on_lines) if one.name not in named}
        # A recipe's pin stays, but a command may add an extra to it, as one for the GPU does.
        typed |= {one.name: _without_pin(one) for one in on_lines if one.name in named and one.requirement.extras}
        limits = [one for one in request.constraints if one.name in {*typed, *(other.name for other in declared)}]
        own = {name for folder in found.packages for name in _names_of(folder)}
        found.requirements = [
            one for one in (*declared, *typed.values(), *limits) if one.name not in {*_INSTALLERS, *own}
        ]
        found.repositories = list(
            {
                name: Repository(BUILT_FROM.get(name, name), place, origin) for name, place, origin in request.addresses
            }.values()
        )
        found.locked, found.indexes, found.overrides = request.locked, request.indexes, request.overrides
        return found


def _frameworks_in(file: Path) -> set[Framework]:
    names = re.findall(r"(?m)^[\w.-]+", text_of(file))
    return set(filter(None, (providing(canonicalize_name(name)) for name in names)))


def _without_pin(one: WrittenRequirement) -> WrittenRequirement:
    return one._replace(requirement=Requirement(f"{one.name}[{','.join(one.requirement.extras)}]"))


def _git_sources(toml: Document, extras: set[str]) -> Iterator[tuple[str, str, Origin]]:
    """Yield the requirements that Poetry's or uv's table takes from a repository, each with pip's address."""
    table = partial(projects.entry, toml, projects.load(toml))
    poetry, optional = table("tool/poetry/dependencies", dict), table("project/optional-dependencies", dict)
    lists = [table("project/dependencies", list), *(optional.get(extra, []) for extra in extras)]
    lists += [table("tool/poetry/extras", dict).get(extra, []) for extra in extras]
    lists += [[name for name, form in poetry.items() if isinstance(form, dict) and not form.get("optional")]]
    asked = {canonicalize_name(re.split(r"[^\w.-]", str(text))[0]) for one in lists for text in projects.listed(one)}
    for name, source in (poetry | table("tool/uv/sources", dict)).items():
        if isinstance(source, dict) and "git" in source and canonicalize_name(name) in asked:
            commit = next((f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source), "")
            below = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
            yield canonicalize_name(name), f"git+{source['git']}{commit}{below}", toml.origin_of(str(source["git"]))


def _is_left_to_user(words: list[str]) -> bool:
    """Whether the command builds among the sources, or has a package fetch its data."""
    builds = any(word.endswith("setup.py") for word in words) and not {"build_ext", "develop"}.isdisjoint(words)
    return builds or (words[1:2] == ["-m"] and words[3:4] == ["download"])


def _is_package(folder: Path) -> bool:
    """Whether pip can install it. A pyproject.toml often holds only the settings of tools."""
    settings = text_of(folder / "pyproject.toml") if os.path.isfile(folder / "pyproject.toml") else ""
    return os.path.isfile(folder / "setup.py") or bool(
        re.search(r"(?m)^\[(?:project|build-system|tool\.poetry)\]", settings)
    )


def _names_of(folder: Path) -> list[str]:
    """Return the distribution that the folder builds, if its files say so plainly."""
    texts = (text_of(folder / name) for name in BUILD_FILES if os.path.isfile(folder / name))
    stated = (re.search(r"""(?m)(?:^|[\s(])name ?= ?['"]([\w.-]+)['"]""", text) for text in texts)
    return [str(canonicalize_name(match[1])) for match in stated if match][:1]

"""The commands of a shell script with which a README installs its project."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from cudamend.model.stack import Origin
from cudamend.sources.project.readme import INSTALLS
from cudamend.sources.recipe import shell
from cudamend.sources.recipe.files import Document
from cudamend.sources.recipe.session import Session
from cudamend.sources.recipe.system import BuiltSystem
from cudamend.sources.recipe.words import UNKNOWN, Script, Unclosed

_TOP = "/the/project"  # stands for the project's folder, whose own path need not be one that a shell takes
_OWN_FOLDER = re.compile(r"""\$\(dirname (?:-- )?"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)""")
_MADE_ABSOLUTE = re.compile(r"""\$\( ?cd (?:-- )?"?(/[\w./-]+)"?[\s\d>&]*(?:/dev/null[\s\d>&]*)?(?:&&|;) pwd ?\)""")


class Step(NamedTuple):
    words: list[str]
    folder: str  # relative to the project's
    origin: Origin


class Followed(NamedTuple):
    steps: list[Step]  # the commands that surely run
    undecided: list[Origin]  # the installs of which only running the script would tell whether, or what


def follow(document: Document, place: str, folder: str, arguments: Sequence[str], system: BuiltSystem) -> Followed:
    """Follow the script at `place` as it is started in `folder`. Both are relative to the project's folder."""
    found = Followed([], [])
    home = posixpath.dirname(posixpath.join(_TOP, place))
    lines = (_MADE_ABSOLUTE.sub(r"\1", _OWN_FOLDER.sub(lambda _: home, line[:2000])) for line in document.lines)
    script = Script(document, [(number, line + "\n") for number, line in enumerate(lines, 1)])
    variables = {str(number): value for number, value in enumerate([*arguments, "", "", ""], 1)}
    before: list[str] = []

    def execute(session: Session, command: shell.Command) -> None:
        words, origin = [word.text for word in command.words], command.words[0].origin
        line = " ".join(words)
        if words[0] in ("echo", "printf"):
            return
        if words[0] == "export":
            pairs = (word.partition("=") for word in words[1:] if "=" in word)
            session.variables |= {name: value if command.certain else UNKNOWN for name, _, value in pairs}
        elif words[0] == "popd" or words == ["cd", "-"]:
            session.folder = before.pop() if before else session.folder
        elif words[0] in ("cd", "pushd"):
            before.append(session.folder)
            session.folder = _TOP if UNKNOWN in line else session.path(words[-1])
        elif command.certain and UNKNOWN not in _without_name(line):
            relative = [_from(session.folder, word) for word in words]
            found.steps.append(Step(relative, posixpath.relpath(session.folder, _TOP), origin))
        elif INSTALLS.search(line):
            found.undecided.append(origin)

    try:
        shell.follow(script, Session(system, posixpath.normpath(f"{_TOP}/{folder}"), variables), execute)
    except Unclosed as error:
        found.undecided.append(script.origin(error.offset))
    return found


def _without_name(line: str) -> str:
    """What conda's environment is called does not matter."""
    return re.sub(r" (?:-n|--name|-p|--prefix) \S+", "", line)


def _from(folder: str, word: str) -> str:
    return f"./{posixpath.relpath(word, folder)}" if word.startswith(_TOP) else word

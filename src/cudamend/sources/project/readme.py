"""The commands in a README that install the project, and the scripts that it tells the reader to start."""

import re
import shlex
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

from cudamend.model.stack import Origin
from cudamend.sources.recipe.files import Document

INSTALLS = re.compile(
    r"\b(?:pip3? install|(?:conda|mamba) (?:install|create|env (?:create|update))|setup\.py (?:inst|dev|build_ext))"
    r"|\b(?:uv (?:sync|run)|poetry install)\b"
)
_ABOUT_INSTALLING = re.compile(r"(?i)install|set ?up|requirement|requisite|environment|dependenc|started|quick ?start")
# What stands below such words is a further choice, and no part of the plain installation.
_ANOTHER_WAY = re.compile(
    r"(?i)optional|additional|alternativ|^\W*or\b|if you|upgrade to|\b(?:tpu|cpu|rocm|mac\w*|windows|docker"
    r"|develop\w*|not (?:required|needed|necessary))\b"
)
_MAKES_ENVIRONMENT = re.compile(r"\b(?:conda|mamba) (?:env )?create\b")
_STARTS = re.compile(
    r"\b(?:python3?|torchrun|launch|distributed\.run|(?:streamlit|uv) run)\s+"
    r"(?:-m\s+(?!torch\.)([\w.]+)|(?:--(?:extra|group) \w\S*\s+|--?\S+\s+(?:\d+\s+)?)*([\w./-]+\.py)\b)?"
)
_SCRIPT = re.compile(r"(?i)(?:install|set_?up|env|requirement|depend|build|make)[^/]*\.(?:ba)?sh$")
_WORDS_OF_PROSE = ("and", "for", "if", "in", "is", "of", "only", "or", "the", "to", "with", "you", "your")
_LONGEST_LINE = 2000


class Command(NamedTuple):
    words: list[str]
    origin: Origin


class _Block(NamedTuple):
    section: int  # the line of its heading
    about_installing: bool
    lead: str  # the line of prose above it
    lines: list[tuple[int, str]]


def install_script(words: Sequence[str]) -> Sequence[str]:
    """Return the script and its arguments, if the command starts one whose name suggests installing."""
    has_shell = words[0] in ("bash", "sh", "zsh", "source", ".")
    rest = list(dropwhile(lambda word: word.startswith("-"), words[has_shell:]))
    return rest if rest and _SCRIPT.search(rest[0][-100:]) and (has_shell or "/" in rest[0]) else ()


def install_commands(readme: Document, installs: Callable[[str], bool] = lambda script: False) -> list[Command]:
    """Return the commands of the first section on installing, up to where it turns to other ways.

    `installs` tells whether a shell script installs packages. Many only fetch data.
    """

    def is_install(line: str) -> bool:
        scripts = (install_script(words) for part in re.split(r"&&|;", line) if (words := part.lstrip("$!%> ").split()))
        return bool(INSTALLS.search(line)) or any(installs(script[0]) for script in scripts if script)

    blocks = [block for block in _blocks(readme) if any(is_install(line) for _, line in block.lines)]
    blocks = [block for block in blocks if block.about_installing] or blocks
    commands: list[Command] = []
    for block in blocks:
        if commands and (block.section != blocks[0].section or _ANOTHER_WAY.search(block.lead)):
            break
        if _MAKES_ENVIRONMENT.search(block.lines[0][1]) and _have_filled_one(commands):
            break  # what follows goes into another environment
        for number, line in block.lines:
            if line.startswith("#") and _ANOTHER_WAY.search(line) and any("install" in one.words for one in commands):
                return commands
            for part in re.split(r"&&|;(?=\s)", line.partition("#")[0] if line.startswith("#") else line):
                try:
                    words = shlex.split(re.sub(r"\s#.*", "", part).strip().lstrip("$!%> "))
                except ValueError:
                    continue
                # A remark beside a command would be taken for packages, whose names anyone may have registered.
                is_prose = any(word.startswith("(") or word.lower() in _WORDS_OF_PROSE for word in words)
                commands += [Command(words, readme.origin(number))] if words and not is_prose else []
    return commands


def _have_filled_one(commands: Sequence[Command]) -> bool:
    """Whether the commands make an environment of conda's, and then install into it."""
    since = dropwhile(lambda one: not _MAKES_ENVIRONMENT.search(" ".join(one.words)), commands)
    return any({"install", "-f", "--file"}.intersection(one.words) for one in since)


def linked_guides(readme: Document) -> Iterator[str]:
    """Yield the paths of the project's own pages on installing, and then of those on starting to use it."""
    for names in ("install", "setup|usage|getting.?started|get.?started|quick.?start"):
        for line in readme.lines:
            yield from re.findall(rf"(?i)\]\(((?:[\w.-]+/){{0,4}}(?:{names})\w*\.md)[)#]", line[:_LONGEST_LINE])


def linked_folders(readme: Document) -> Iterator[str]:
    """Yield the paths that may be folders of the project, whether the link is relative or goes through GitHub."""
    for line in readme.lines:
        yield from re.findall(
            r"\]\((?:https://github\.com/[\w.-]+/[\w.-]+/(?:tree|blob)/[\w.-]+/)?([\w./-]+?)(?:/README\.md)?[)#]",
            line[:_LONGEST_LINE],
        )


def mentioned(readme: Document) -> set[str]:
    lines = (
        line[:_LONGEST_LINE] for line in readme.lines if "git clone" in line or INSTALLS.search(line[:_LONGEST_LINE])
    )
    return {word for line in lines for word in re.findall(r"[a-z\d-]+", line.lower().replace("_", "-"))}


def started(readme: Document) -> Iterator[str]:
    """Yield each script's path, and each module's dotted name, in the order in which they are first shown."""
    for line in readme.lines:
        yield from re.findall(r"^\s*(?:\$ )?([\w.-]*/[\w./-]+\.py) ", line[:_LONGEST_LINE])
        for match in _STARTS.finditer(line[:_LONGEST_LINE]):
            yield from filter(None, match.groups())


def imported(readme: Document) -> Iterator[str]:
    for line in readme.lines:
        if match := re.match(r"\s*(?:>>> )?(?:from ([\w.]+) import |import ([\w.]+))", line[:_LONGEST_LINE]):
            yield match[1] or match[2]


def _without_comments(lines: Sequence[str]) -> Iterator[str]:
    """Blank the lines of HTML comments, which no reader sees."""
    closed, until = [at for at, line in enumerate(lines) if "-->" in line], -1
    for at, line in enumerate(lines):
        if at > until and line.lstrip().startswith("<!--") and (place := bisect_left(closed, at)) < len(closed):
            until = closed[place]
        yield line if at > until else ""


def _blocks(readme: Document) -> Iterator[_Block]:
    """Yield the fenced and the indented code, and the commands between backticks."""
    headings: dict[int, str] = {}
    section, lead, fenced, lines = 0, "", False, list[tuple[int, str]]()
    for number, raw in enumerate([*_without_comments(readme.lines), "."], 1):
        line = raw[:_LONGEST_LINE].strip()
        fence = line.startswith(("```", "~~~")) and line.count("```") < 2
        indented = raw.startswith(("    ", "\t")) and not line.startswith(("-", "*")) and "`" not in line
        if not fence and (fenced or indented):
            if lines and lines[-1][1].endswith("\\") and len(lines[-1][1]) < _LONGEST_LINE:
                lines[-1] = lines[-1][0], f"{lines[-1][1][:-1]} {line}"
            else:
                lines.append((number, line))
            continue
        fenced ^= fence
        about_installing = any(map(_ABOUT_INSTALLING.search, headings.values()))
        if lines:
            yield _Block(section, about_installing, lead, lines)
            lines = []
        if heading := re.match(r"(#{1,6}) (.*)|<(?:summary|h\d)\b(.*)", line):
            level = len(heading[1] or "######")
            headings = {depth: text for depth, text in headings.items() if depth < level} | {level: line}
            section = number
        elif not fence and (quoted := re.findall(r"`([^`]+)`", line)):
            yield _Block(section, about_installing, line, [(number, code) for code in quoted])
        lead = line if line and not fence else lead

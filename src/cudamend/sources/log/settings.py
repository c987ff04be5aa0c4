"""Environment variables, and calls that stand for one."""

import re

from cudamend.frameworks import FRAMEWORKS, MEMORY_GROWTH
from cudamend.model.stack import Setting
from cudamend.sources.log.paste import Paste

_VISIBLE = (
    r"((?:cuda|nvidia)_visible_devices)(?:['\"]\])?(?: ?= ?| is set to | set to |: )"
    r"(\"[^\"]{0,80}\"|'[^']{0,80}'|-?\d[\d,-]{0,40}|gpu-[\w-]+|none\b|all\b|void\b|nodevfiles|(?<==)(?= [a-z]))"
)
_SUGGESTED = r"\b(?:setting|try|consider|please|can|should|may|variable)\b[^.]{0,40}$"
_SEARCH_PATH = r"ld_library_path(?:: |=)\"?(:?/[^\s\"']{1,3000})"


def read_settings(paste: Paste) -> tuple[Setting, ...]:
    settings: dict[str, Setting] = {}
    for match in paste.find(_VISIBLE, "_visible_devices"):
        name = match[1].upper()
        is_unset = paste.as_written(match, 2) == "None"  # as Python prints a variable that is absent
        earlier, is_in_code = settings.get(name), "]" in match[0]
        if is_unset or (earlier and not is_in_code):
            continue
        origin = paste.origin(match.span(), "stated")
        if earlier is None or earlier.origin.line == origin.line:  # the code overrides its own command line
            settings[name] = Setting(name, paste.as_written(match, 2).strip("'\""), origin)
    found = list(settings.values())
    for framework, (variable, value) in MEMORY_GROWTH.items():
        assigned = rf"{variable.lower()}(?:['\"]\])? ?= ?['\"]?{value.lower()}", variable.lower()
        matches = (paste.first(*clue) for clue in (assigned, FRAMEWORKS[framework].log.growth) if clue)
        if growth := min(filter(None, matches), key=lambda match: match.start(), default=None):
            found.append(Setting(variable, value, paste.origin(growth.span())))
    names = (name for one in FRAMEWORKS.values() for name in (*one.memory_variables, *one.recorded_variables))
    found += filter(None, (_assigned(paste, name) for name in names))
    if path := paste.first(_SEARCH_PATH, "ld_library_path"):
        found.append(Setting("LD_LIBRARY_PATH", paste.as_written(path, 1), paste.origin(path.span())))
    return tuple(found)


def _assigned(paste: Paste, name: str) -> Setting | None:
    """Return the value that a command, a script or a listing gives the variable. Errors only suggest one."""
    for match in paste.find(rf"\b{name.lower()}(?:['\"]\] ?= ?|=)['\"]?([\w.:,]{{0,120}}\w)", name.lower()):
        undone = paste.lower.find(f"unset {name.lower()}", match.end()) >= 0
        in_a_comment = paste.lower.startswith("#", paste.line_span(match.start())[0])
        if not (undone or in_a_comment or re.search(_SUGGESTED, paste.before(match.start(), 60))):
            return Setting(name, paste.as_written(match, 1), paste.origin(match.span(), "stated"))
    return None

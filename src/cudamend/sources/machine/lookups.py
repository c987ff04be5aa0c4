"""Looks up the names that a log shows missing, in the installed files."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import structs

from cudamend.model.failure import Lookup, Missing
from cudamend.model.stack import Failure, Stack
from cudamend.sources.machine import interpreter
from cudamend.sources.machine.child import NoAnswer
from cudamend.sources.machine.distributions import Distribution, list_distributions
from cudamend.sources.names import askers, members
from cudamend.sources.names.files import Files, parsed
from cudamend.sources.names.modules import Modules
from cudamend.system.files import text_of

_NAMES_LOOKED_UP = 3


def with_lookups(stack: Stack, environ: Mapping[str, str] = os.environ) -> Stack:
    """Add what the files say of each missing name. The Stack must be a log joined with this very machine."""
    python = stack.inspection.python if stack.inspection else None
    failures = {one.missing: one for one in reversed(stack.failures) if one.missing and one.role != "survived"}
    if not (python and failures):
        return stack
    try:
        search_path = interpreter.ask(python, (), environ).path
    except (NoAnswer, OSError):
        return stack
    found = {missing: look_up(failures[missing], search_path) for missing in list(failures)[-_NAMES_LOOKED_UP:]}
    known = (structs.replace(one, lookup=found.get(one.missing)) if one.missing else one for one in stack.failures)
    return structs.replace(stack, failures=tuple(known))


def look_up(failure: Failure, search_path: Sequence[str]) -> Lookup | None:
    """Return None if the failure is about other files, or about a class or function of which these cannot tell."""
    sought, caller = failure.missing, failure.raised_in
    if sought is None or not sought.name or _is_about_something_else(failure):
        return None
    files = Files(search_path)
    modules = Modules(files)
    try:
        asker = _distribution(files, modules.file_of(caller) or next(files.sources(caller), "")) if caller else None
        users = list(askers.users(files, caller, sought)) if caller and asker else []
        if caller and not asker:
            return None
        if sought.kind in ("module", "name"):
            module: str | None = sought.owner or sought.name
        else:
            own = [tree] if not caller and (tree := parsed(_own_file(failure))) else []
            module = askers.definer(modules, sought.owner.partition(".")[0], users or own, caller)
        presence = members.presence(modules, sought, module) if module else None
    except RecursionError:  # an expression that is nested too deeply to walk
        return None
    file = _nearest_file(modules, sought, module or "")
    provider = _distribution(files, file)
    if not (module and provider and (presence or sought.kind in ("module", "name"))):
        return None
    place = str(files.on_disk(file))
    found = Lookup(
        sought, presence or "perhaps", module, place, provider.name, _release(provider), undecided=not presence
    )
    if presence != "lacks" and (own_file := _hiding_file(failure, module.partition(".")[0])):
        return structs.replace(found, hidden_by=own_file)
    if asker is None:
        return found
    still_asked = bool(users) or asker.name == provider.name
    return structs.replace(
        found, asker=asker.name, asker_release=_release(asker), asker_module=caller, still_asked=still_asked
    )


def _release(distribution: Distribution) -> str:
    return f"{distribution.name} {distribution.full_version}"


def _is_about_something_else(failure: Failure) -> bool:
    """Whether the message is of a circular import, of an argument given twice, or of a file outside the packages."""
    text = failure.origin.text
    elsewhere = re.search(r"' \([^()]*[\\/]", text) and "-packages" not in text and not text.endswith("...")
    return bool(elsewhere) or any(sign in text for sign in ("partially init", "multiple values", "not a package"))


def _own_path(failure: Failure) -> tuple[str, str]:
    """Return the folder and the name of the program's innermost file."""
    named = re.search(r'File "([^"]+\.py)"', failure.own_frame.text) if failure.own_frame else None
    return os.path.split(named[1] if named else "")


def _own_file(failure: Failure) -> bytes | None:
    folder, name = _own_path(failure)
    return Files([folder or "."]).read(name) if name else None


def _hiding_file(failure: Failure, top: str) -> str | None:
    """Return the module of this name beside the script. Inside a package, such a file hides nothing."""
    folder, name = _own_path(failure)
    if not name or os.path.exists(os.path.join(folder, "__init__.py")):
        return None
    files = (os.path.join(folder, f"{top}.py"), os.path.join(folder, top, "__init__.py"))
    return next(filter(os.path.isfile, files), None)


def _nearest_file(modules: Modules, sought: Missing, module: str) -> str:
    """Return the file of the module, or of the nearest package above it."""
    parts = (sought.path if sought.kind == "module" else module).split(".")
    above = (modules.file_of(".".join(parts[:length])) for length in range(len(parts), 0, -1))
    return next(filter(None, above), "")


def _distribution(files: Files, file: str) -> Distribution | None:
    """Return the one distribution whose record lists this file."""
    place = files.on_disk(file) if file else None
    beside = list_distributions([Path(place).parents[file.count("/")]], []) if place else []
    owners = [one for one in beside if f"\n{file}," in "\n" + text_of(one.folder / "RECORD")]
    return owners.pop() if len(owners) == 1 else None

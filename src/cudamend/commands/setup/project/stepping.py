"""Mends an import that the chosen wheels would break, by moving the side that the project leaves free."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from functools import partial

from packaging.version import Version

from cudamend.commands.setup.project.requirements import Requirements, is_gpu_layer
from cudamend.index.nearest import Releases, highest, nearest
from cudamend.index.resolve import Pin, Unresolvable
from cudamend.planner.repair.context import Context
from cudamend.sources.names.imports import imports_of, lacks
from cudamend.sources.names.modules import Modules
from cudamend.sources.project.trial import BrokenImport
from cudamend.sources.project.wheels import WheelModules


def in_words(broken: BrokenImport, versions: Mapping[str, str]) -> str:
    asker = (
        f"{broken.asker} {versions[broken.asker]}"
        if broken.asker
        else f"{broken.start.source}, line {broken.start.line},"
    )
    provider = f"{broken.provider} {versions[broken.provider]}"
    if broken.because:
        return f"{asker} {broken.because}, and does not import beside {provider}"
    return (
        f"{asker} {'uses' if broken.wanted.is_use else 'imports'} {broken.wanted.path}, which {provider} does not have"
    )


def ways_out(
    context: Context, wheels: WheelModules, broken: BrokenImport, pins: Mapping[str, Pin], wanted: Requirements,
    day: date,
) -> Iterator[tuple[str, str]]:  # fmt: skip
    """Yield the nearest release of the provider that has the name, and then that of the asker that does without.

    A provider that was set free also offers what the code was written for: its pin, or else its release of `day`.
    """

    def has(modules: Modules) -> bool:
        return modules.exists(broken.wanted.module) and not lacks(modules, broken.wanted)

    def does_without(modules: Modules) -> bool:
        paths = (f"{one.path}." for one in imports_of(modules, broken.asker_module))
        return not any(path.startswith(f"{broken.wanted.path}.") for path in paths)

    def passes(name: str, test: Callable[[Modules], bool], version: Version) -> bool:
        pin = context.resolve([f"{name}=={version}"], files=True, dependencies=False).pins[name]
        return bool((modules := wheels.modules(pin)) and test(modules))

    if broken.below and (last := highest(context.resolve, broken.provider, (), Version("0"), Version(broken.below))):
        yield broken.provider, str(last)
    moves = [(broken.provider, has)] * (not broken.below) + [(broken.asker or "", does_without)] * (not broken.because)
    for name, test in moves:
        if name and not is_gpu_layer(name) and name not in wanted.limits:
            own = (
                [wanted.text(name).replace(f"[{','.join(sorted(wanted.wanted[name].extras))}]", "")]
                if wanted.is_pinned(name)
                else []
            )
            releases = Releases(partial(highest, context.resolve, name, own), partial(passes, name, test))
            if found := nearest(releases, Version(pins[name].version)):
                yield name, str(found)
            if found and name == broken.provider and name in wanted.loosened:
                with suppress(Unresolvable):
                    pin = _exact(wanted, name) or Version(
                        context.resolve([name], as_of=day, dependencies=False).pins[name].version
                    )
                    if pin != found and passes(name, test, pin):
                        yield name, str(pin)


def _exact(wanted: Requirements, name: str) -> Version | None:
    clauses = wanted.wanted[name].specifier if name in wanted.wanted else ()
    return next((Version(one.version) for one in clauses if one.operator == "==" and "*" not in one.version), None)

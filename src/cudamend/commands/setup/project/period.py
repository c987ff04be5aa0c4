"""Resolves a project's requirements as of its day, for a Python that may be younger than the project."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta
from functools import cache, partial

from cudamend.catalog.libraries import is_library_wheel
from cudamend.catalog.modules import NIGHTLY
from cudamend.commands.setup.project.requirements import Requirements, comes_with_framework, is_gpu_layer
from cudamend.index.resolve import Pin, Unresolvable
from cudamend.model.version import Version
from cudamend.planner.repair import describe
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.versions import allows
from cudamend.sources.project.reader import Project

_MOST_LOOSENED = 40
_AFTER_LAST_PIN = timedelta(days=270)
_DAYS_LATER = (180, 365, 1000, 2000)
_ENOUGH_PINS = 3
_OLDEST_PYTHON = 6


def wheels_since(python: Version) -> date:
    """Return a day by which most packages had wheels for this Python."""
    minor = python.parts[1]
    return date(2012 + minor, 3, 1) if minor >= 8 else date(2012 + minor, 1, 1) - timedelta(days=180 * (8 - minor))


def day_of(project: Project, context: Context, wanted: Requirements) -> tuple[date, str]:
    """Estimate the day on which the project last worked, from its history and its pins, and say which decided."""
    exact = [wanted.text(name) for name, one in wanted.wanted.items() if str(one.specifier).startswith("==")]
    days = [pin.uploaded for pin in _each_alone(context, exact) if pin.uploaded]
    if days and max(days) > project.day:
        return max(days), "its newest pin"
    is_pinned = len(days) >= _ENOUGH_PINS or any(map(comes_with_framework, (text.partition("=")[0] for text in exact)))
    if days and is_pinned and max(days) + _AFTER_LAST_PIN < project.day:
        return max(days) + _AFTER_LAST_PIN, "its pins"
    return project.day, project.day_from


def _each_alone(context: Context, texts: Sequence[str], day: date | None = None) -> Iterator[Pin]:
    """Yield the releases that the index has for this Python, halving the list around those that it lacks."""
    try:
        yield from context.resolve(texts, as_of=day, files=True, dependencies=False).pins.values()
    except Unresolvable:
        for half in (texts[: len(texts) // 2], texts[len(texts) // 2 :]) if texts[1:] else ():
            yield from _each_alone(context, half, day)


def resolve_as_of(context: Context, wanted: Requirements, day: date, conda: set[str]) -> dict[str, Pin]:
    """Return the releases of that day. Pins that cannot be kept on this Python are loosened in `wanted`."""
    day = max(day, wheels_since(context.target.python))
    solved = dict(wanted.solved)
    # Each round asks about the same releases again.
    next_with_wheel = cache(partial(_next_with_wheel, context, day=day))
    is_compiled = cache(partial(has_other_wheels, context))
    for _ in range(_MOST_LOOSENED):
        names = (name for name in wanted.wanted if not is_library_wheel(name))
        texts = [NIGHTLY.get(name, name) if is_gpu_layer(name) else wanted.text(name) for name in names]
        try:
            pins = _resolved(context, texts, day, solved)
        except Unresolvable as error:
            loosen(wanted, error, conda)
            continue
        sources = [pin for pin in pins.values() if pin.from_source and not is_gpu_layer(pin.name)]
        if [solved.pop(pin.name) for pin in sources if pin.name in solved]:
            continue  # conda had that release ready, and the index has only its source
        with ThreadPoolExecutor(4) as pool:
            later = {pin.name: pin for pin in pool.map(next_with_wheel, sources)}
            pinned = [pin for pin in sources if wanted.is_pinned(pin.name)]
            compiled = list(pool.map(is_compiled, pinned))
        loosened = len(wanted.loosened)
        for pin, elsewhere in zip(pinned, compiled, strict=True):
            if elsewhere or not allows(wanted.wanted[pin.name], later[pin.name].version):
                wanted.loosened[pin.name] = f"{pin.version} has no wheel for Python {context.target.python.series}"
                wanted.lacks_wheels.update([pin.name] * elsewhere)
        if len(wanted.loosened) == loosened:
            for pin in (pin for pin in sources if later[pin.name] != pin):
                askers = [pins[name] for name in pin.required_by if not comes_with_framework(name)]
                later |= _askers_moved(context, wanted, askers, pin, day)
            return pins | later
    raise Unresolvable(f"more than {_MOST_LOOSENED} of its requirements cannot be kept")


def _askers_moved(context: Context, wanted: Requirements, askers: list[Pin], pin: Pin, day: date) -> dict[str, Pin]:
    """Return the first later releases of the askers that hold a compiled package below all of its wheels."""
    moved: dict[str, Pin] = {}
    newer = f"{pin.name}>{pin.version}"
    for asker in askers:
        try:
            context.resolve([f"{asker.name}=={asker.version}", newer])
        except Unresolvable:
            for days in _DAYS_LATER:
                with suppress(Unresolvable):
                    later = min(day + timedelta(days=days), date.today())
                    pins = context.resolve([f"{asker.name}>{asker.version}", newer], as_of=later, files=True).pins
                    moved |= {name: pins[name] for name in (asker.name, pin.name)}
                    wanted.loosened[asker.name] = f"it needs {pin.name} {pin.version}, which would have to be compiled"
                    wanted.lacks_wheels.update([asker.name] * has_other_wheels(context, pin))
                    break
    return moved


def loosen(wanted: Requirements, error: Unresolvable, conda: set[str]) -> None:
    """Give up one requirement that the resolver blames, or raise its error again."""
    names = error.names_among(wanted.wanted)
    if (absent := error.absent) in conda and absent in wanted.wanted:
        del wanted.wanted[absent]
        wanted.notes.append(f"conda's {absent} is not on your Python index, so it is left out")
    elif absent in wanted.wanted and not comes_with_framework(absent):
        del wanted.wanted[absent]
        wanted.left_out.append(f"no {absent}: your index does not have it")
    elif not absent and (
        pinned := [name for name in names if wanted.is_pinned(name) and not comes_with_framework(name)]
    ):
        # The reason starts with who asks, and goes on to what cannot be had.
        blamed = pinned[min(1, len(pinned) - 1)]
        wanted.loosened[blamed] = describe.conclusion(error)
        # The framework's build is chosen apart, so its other releases are no reason to try another Python.
        if not all(map(comes_with_framework, error.without_wheels)):
            wanted.lacks_wheels.add(blamed)
    else:
        raise error


def _resolved(context: Context, texts: list[str], day: date, prefer: Mapping[str, str]) -> dict[str, Pin]:
    """Resolve as of that day, or else the first later one that works: a requirement may be younger than the day."""
    with suppress(Unresolvable):
        return context.resolve(texts, prefer=prefer, as_of=day, files=True).pins
    today = context.resolve(texts, files=True).pins  # raises the reason that has nothing to do with dates
    for days in (120, 365, 1000):
        if days > 365:  # the index has lost a release of that time, and the other packages can still be of the day
            prefer = {**{pin.name: pin.version for pin in _each_alone(context, list(today), day)}, **prefer}
        if (later := day + timedelta(days=days)) < date.today():
            with suppress(Unresolvable):
                return context.resolve(texts, prefer=prefer, as_of=later, files=True).pins
    return context.resolve(texts, prefer=prefer, files=True).pins


def has_other_wheels(context: Context, pin: Pin) -> bool:
    """Whether its makers publish wheels for a neighbouring Python, which means that it has to be compiled."""
    minor = context.target.python.parts[1]
    for other in (one for one in (minor - 1, minor - 2, minor + 1) if one >= _OLDEST_PYTHON):
        with suppress(Unresolvable):
            context.on_python(Version(f"3.{other}")).resolve(
                [f"{pin.name}=={pin.version}"], dependencies=False, only_wheels=True
            )
            return True
    return False


def _next_with_wheel(context: Context, pin: Pin, day: date) -> Pin:
    """Return an early release with a compiled wheel. A source package that is pure Python stays, as it builds."""
    wanted = [f"{pin.name}>{pin.version}"]
    try:
        context.resolve(wanted, dependencies=False, only_wheels=True)
    except Unresolvable:
        return pin
    for days in _DAYS_LATER:
        with suppress(Unresolvable):
            later = min(day + timedelta(days=days), date.today())
            found = context.resolve(wanted, as_of=later, dependencies=False, only_wheels=True, files=True).pins[
                pin.name
            ]
            return pin if (found.url or "").endswith("-any.whl") else found
    return pin

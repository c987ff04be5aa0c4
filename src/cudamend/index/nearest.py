"""Finds the release that passes a test and is nearest to the installed one, by trying only a few.

The resolver cannot list releases, but it can give the highest in a range. So the search halves ranges of versions.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from packaging.version import Version

from cudamend.index.resolve import Resolution, Unresolvable

_STRIDES = 16
_LONGEST_STRIDE = 4  # a longer one would too often pass over all the releases that had a name
_FIRST = Version("0")


class Releases(NamedTuple):
    highest: Callable[[Version, Version | None], Version | None]  # from the first version on, and below the second
    passes: Callable[[Version], bool]


def highest(
    resolve: Callable[..., Resolution], name: str, constraints: Sequence[str], floor: Version, cut: Version | None
) -> Version | None:
    """Return the highest release on the index from `floor` on and below `cut`, but no pre-release."""
    wanted = f"{name}>={floor}" + (f",<{cut}" if cut else "")
    try:
        found = Version(resolve([wanted], constraints, dependencies=False).pins[name].version)
    except Unresolvable:
        return None
    return None if found.is_prerelease else found


def nearest(releases: Releases, installed: Version) -> Version | None:
    """Return None if no release that was tried passes. The installed one is known to fail."""
    newest = releases.highest(installed, None)
    if newest and newest > installed and releases.passes(newest):
        later = _boundary(releases, installed, newest, newest)
        previous = releases.highest(_FIRST, installed)
        is_nearer = previous and _distance(previous, installed) < _distance(later, installed)
        if previous and is_nearer and releases.passes(previous):
            return previous
        # A name can come back with a new major release, which breaks much else.
        own_major = Version(str(installed.major))
        older = _going_down(releases, own_major, installed) if later.major != installed.major else None
        return _boundary(releases, *older, older[0]) if older else later
    if older := _going_down(releases, _FIRST, installed):
        return _boundary(releases, *older, older[0])
    between = _going_down(releases, installed, newest) if newest and newest > installed else None
    return _boundary(releases, installed, between[0], between[0]) if between else None


def _going_down(releases: Releases, floor: Version, ceiling: Version) -> tuple[Version, Version] | None:
    """Return a release that passes and the failing one above it, taking longer and longer strides."""
    cut, stride = ceiling, 1
    for _ in range(_STRIDES):
        found = releases.highest(floor, cut)
        if found is None and cut != ceiling:  # the stride was too long
            found, stride = releases.highest(floor, ceiling), 1
        if found is None or found == floor:
            return None
        if releases.passes(found):
            return found, ceiling
        stride = stride if found.major == ceiling.major else 1
        ceiling, cut = found, Version(f"{found.major}.{max(0, found.minor + 1 - stride)}")
        stride = min(2 * stride, _LONGEST_STRIDE)
    return None


def _boundary(releases: Releases, low: Version, high: Version, best: Version) -> Version:
    """Return the passing release nearest to the other end of a range. `best` is the end that passes."""
    low_passes, floor = best == low, low
    while True:
        cut = _middle(floor, high) or high
        found = releases.highest(floor, cut)
        passes = low_passes if found in (None, low) else bool(found and releases.passes(found))
        best = found if found and passes else best
        if found and passes != low_passes:
            high = found
        elif cut == high:
            return best
        else:
            floor = cut


def _middle(low: Version, high: Version) -> Version | None:
    lows, highs = _numbers(low), _numbers(high)
    for place, (small, large) in enumerate(zip(lows, highs, strict=True)):
        if small != large:
            middle = Version(".".join(map(str, (*lows[:place], (small + large + 1) // 2))))
            return middle if low < middle < high else None
    return None


def _numbers(version: Version) -> tuple[int, int, int]:
    return version.major, version.minor, version.micro


def _distance(one: Version, other: Version) -> tuple[int, ...]:
    return tuple(abs(a - b) for a, b in zip(_numbers(one), _numbers(other), strict=True))

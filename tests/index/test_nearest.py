"""The search for the nearest release that passes a test."""

import pytest
from packaging.version import Version

from cudamend.index.nearest import Releases, nearest

ALL = [Version(f"{major}.{minor}.{patch}") for major in (0, 1) for minor in range(30) for patch in range(4)]


@pytest.mark.parametrize(
    ("installed", "first", "last", "expected"),
    [
        ("1.4.0", "0.1.0", "0.25.2", "0.25.2"),
        ("1.29.3", "0.0.0", "1.29.2", "1.29.2"),
        ("1.29.3", "0.0.0", "1.11.1", "1.11.1"),
        ("0.3.0", "1.7.2", "1.29.3", "1.7.2"),
        ("0.3.0", "0.3.1", "1.29.3", "0.3.1"),
        ("0.3.0", "1.10.1", "1.20.0", "1.10.1"),
        ("0.20.0", "2", "2", None),
    ],
)
def test_it_is_found_in_few_of_240_releases(installed, first, last, expected):
    tried = set()

    def passes(version):
        tried.add(version)
        return Version(first) <= version <= Version(last)

    def highest(floor, cut):
        return max((one for one in ALL if floor <= one and (cut is None or one < cut)), default=None)

    assert nearest(Releases(highest, passes), Version(installed)) == (expected and Version(expected))
    assert len(tried) <= (20 if expected else 26)


def test_a_name_that_comes_back_in_the_next_major_is_taken_from_this_one():
    def highest(floor, cut):
        return max((one for one in ALL if floor <= one and (cut is None or one < cut)), default=None)

    releases = Releases(highest, lambda version: not Version("0.19.0") <= version < Version("1.13.0"))
    assert nearest(releases, Version("0.27.1")) == Version("0.18.3")

"""Ordinary dependencies whose releases break frameworks. Source: the frameworks' own metadata and code."""

from collections.abc import Collection
from typing import NamedTuple

from cudamend.model.version import Version

BREAKING = ("numpy", "protobuf", "keras", "ml-dtypes", "triton")
_LAST_BEFORE = {
    ("numpy", "2.6"): "2.5",
    ("numpy", "2"): "1.26",
    ("numpy", "1.24"): "1.23",
    ("protobuf", "3.21"): "3.20",
}


def last_before(dependency: str, limit: str) -> str:
    """Return the version that pip installs for `dependency<limit`."""
    return _LAST_BEFORE[dependency, limit]


def undeclared_numpy_limit(limit: str) -> str:
    """Return what a table's limit on NumPy adds to an installed framework's metadata, which has any limit below 2."""
    return "2" if Version(limit).major < 2 else limit


class Retired(NamedTuple):
    """A name whose later releases refuse to install."""

    successor: str
    refusing: str  # the start of those releases' versions
    allowed_by: str = ""  # the variable that lets them install all the same

    def refuses(self, version: str | None, variables: Collection[str]) -> bool:
        return (version or "").startswith(self.refusing) and self.allowed_by not in variables


RETIRED = {
    "sklearn": Retired("scikit-learn", "0.0.post", "SKLEARN_ALLOW_DEPRECATED_SKLEARN_PACKAGE_INSTALL"),
    "pytorch": Retired("torch", "1.0.2"),
    "tensorflow-gpu": Retired("tensorflow", "2.12.0"),
}
REMOVED_FROM_PYTHON = {
    **dict.fromkeys(("distutils", "imp", "asyncore", "asynchat", "smtpd"), "3.12"),
    **dict.fromkeys(("aifc", "audioop", "cgi", "chunk", "crypt", "imghdr", "lib2to3", "pipes", "sndhdr"), "3.13"),
    "pyaudioop": "3.13",  # the name that pydub tries once audioop has failed
}
"""The release that removed each of these modules from the standard library, by Python's "What's New" pages."""
BACKPORTS = {
    **{module: f"standard-{module}" for module in ("aifc", "chunk", "imghdr", "pipes", "sndhdr")},
    "audioop": "audioop-lts", "pyaudioop": "audioop-lts", "cgi": "legacy-cgi", "distutils": "setuptools",
}  # fmt: skip
"""The distributions that give a later Python these modules."""

# What TensorFlow's wheels declare, by the first and last minor: the lowest release, and the first that is too new.
_TENSORFLOW_ACCEPTS = {
    "numpy": (
        ("2.2", "2.3", "1.16", "1.19"), ("2.4", "2.6", "1.19.2", "1.20"), ("2.7", "2.11", "1.20", "2"),
        ("2.12", "2.13", "1.22", "1.24"), ("2.14", "2.17", "1.23.5", "2"), ("2.18", "2.18", "1.26", "2.1"),
        ("2.19", "2.19", "1.26", "2.2"), ("2.20", "99", "1.26", ""),
    ),
    "protobuf": (
        ("2.9", "2.11", "3.9.2", "3.20"), ("2.12", "2.17", "3.20.3", "5"), ("2.18", "2.19", "3.20.3", "6"),
        ("2.20", "2.20", "5.28", ""), ("2.21", "99", "6.31.1", "8"),
    ),
    "ml-dtypes": (
        ("2.16", "2.16", "0.3.1", "0.4"), ("2.17", "2.17", "0.3.1", "0.5"), ("2.18", "2.18", "0.4", "0.5"),
        ("2.19", "99", "0.5.1", "1"),
    ),
}  # fmt: skip
_ACCEPTS = {"tensorflow": _TENSORFLOW_ACCEPTS}
BREAKS_CODE_FROM = {"tensorflow": 2}
"""The major that does not run programs which were written for the one before."""
FIRST_OFFERED = {"onnxruntime-gpu": "1.11"}
"""The index no longer has the releases before these."""


class Accepted(NamedTuple):
    """The releases of a dependency from `lowest` up to, and without, `limit`. An empty bound is none."""

    lowest: str = ""
    limit: str = ""

    def has(self, version: str) -> bool:
        number = Version(version)
        return not (self.lowest and number.below(self.lowest)) and (not self.limit or number.below(self.limit))

    def requirement(self, name: str) -> str:
        return name + ",".join(filter(None, (self.lowest and f">={self.lowest}", self.limit and f"<{self.limit}")))


def accepted_by(framework: str, version: Version, dependency: str) -> Accepted | None:
    """Return what this release declares, if that is known. A number without its minor does not tell."""
    rows = _ACCEPTS.get(framework, {}).get(dependency, ()) if len(version.parts) > 1 else ()
    return next((Accepted(*row[2:]) for row in rows if version.within(*row[:2])), None)

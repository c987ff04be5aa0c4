"""The cures for NumPy and protobuf, which stay within what the installed TensorFlow accepts.

Sources: NumPy's numpyconfig.h for its C API numbers; protobuf's page on the guarantees between its versions.
"""

import re
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import dependencies, modules
from cudamend.findings.cure import Case, Cure, adapts, cures
from cudamend.findings.packages.dependencies import accepted_range, as_required
from cudamend.findings.packages.numpy_and_protobuf import (
    NUMPY_ALIAS_REMOVED,
    NUMPY_FUNCTION_SEALED,
    NUMPY_TOO_NEW,
    NUMPY_TOO_OLD,
    PROTOBUF_TOO_NEW,
    PROTOBUF_TOO_OLD,
    PastLimit,
)
from cudamend.model.actions import Install, SetVariable
from cudamend.model.goals import Dependency
from cudamend.model.version import Version

_FIRST_WITH_API = {"0xd": "1.16", "0xe": "1.20", "0xf": "1.22", "0x10": "1.23", "0x11": "1.25", "0x12": "2.0"}
_FIRST_WITH_NAME = {"ndarray size changed": "1.20", "attribute 'dtypes'": "1.25", "named 'numpy._core": "1.26.1"}
_FIRST_PROTOBUF_WITH = {
    "'builder'": "3.20.3",
    "runtime_version": "5.27",
    "create_key": "3.12",
    "serialized_options": "3.6",
}


def _said(case: Case) -> str:
    return " ".join(symptom.origin.text for symptom in case.diagnosis.explains)


def _raiser(case: Case) -> str | None:
    """Return the installed package in which the error was raised, unless that is a framework or the dependency."""
    name = case.stack.ending.raised_in if case.stack.ending else None
    return None if name in (*frameworks.FRAMEWORKS, "numpy", "google", "protobuf") else name


@cures(NUMPY_TOO_NEW)
def _older_numpy(case: Case) -> Iterator[Cure]:
    if required := as_required(case):
        yield from required
        return
    release = case.framework.release(case.stack) if case.framework else None
    alias, python = case.stack.seen(NUMPY_ALIAS_REMOVED), case.stack.platform.python
    limit = "1.24" if alias or (release and release.limits.get("numpy") == "1.24") else "2"
    later = case.diagnosis.fact(PastLimit).limit == "2.6" and not case.diagnosis.explains
    if later or case.stack.seen(NUMPY_FUNCTION_SEALED):
        yield Cure("Keep NumPy below 2.6", Dependency("numpy<2.6", Version(dependencies.last_before("numpy", "2.6"))))
        return
    raiser = None if case.stack.inspection else _raiser(case)
    other = "the framework" if case.stack.inspection else raiser or "the package that the traceback ends in"
    name = modules.DISTRIBUTIONS.get(raiser or "")
    upgrade = Cure(f"Upgrade {other}", *([Install((name,), upgrade=True)] if name else []))
    # Only one call fails. The compiled packages all load, and a lower NumPy could break them.
    upgrade_first = name and case.message_has("Unable to avoid copy")
    if upgrade_first:
        yield upgrade
    last, accepted = dependencies.last_before("numpy", limit), accepted_range(case, "numpy")
    if alias and "symbolic" in alias.origin.text and accepted.limit != "1.19":
        yield Cure("Go back to the NumPy of this TensorFlow's time", Dependency("numpy<1.20", Version("1.19")))
    elif accepted.limit and not Version(last).below(accepted.limit):
        goal = Dependency(f"numpy<{accepted.limit}", Version(accepted.lowest))
        yield Cure("Go back to the NumPy that this TensorFlow asks for", goal)
    elif accepted.has(last) and (not python or python.value.below("3.12" if limit == "1.24" else "3.13")):
        yield Cure(f"Keep NumPy below {limit}", Dependency(f"numpy<{limit}", Version(last)))
    if not upgrade_first:
        yield upgrade
    if alias and "symbolic" not in alias.origin.text:
        yield Cure("In your own code, write int, float, bool and object in place of np.int and its like")


@cures(NUMPY_TOO_OLD)
def _newer_numpy(case: Case) -> Iterator[Cure]:
    if required := as_required(case):
        yield from required
        return
    api = re.search(r"API version (0x[0-9a-f]+)", _said(case))
    named = (first for words, first in _FIRST_WITH_NAME.items() if case.message_has(words))
    needed = _FIRST_WITH_API.get(api[1]) if api else next(named, None)
    release = case.framework.release(case.stack) if case.framework else None
    limit = accepted_range(case, "numpy").limit or (release.limits.get("numpy", "") if release else "")
    if needed and limit and not Version(needed).below(limit):
        yield _built_for_this_numpy(case, limit)
    elif needed and Version(needed).major < 2:  # NumPy 2 would break all that was compiled for NumPy 1
        python = case.stack.platform.python
        limit = limit or ("2" if not python or python.value.below("3.13") else "")
        yield Cure("Upgrade NumPy", Dependency(dependencies.Accepted(needed, limit).requirement("numpy")))
        yield _built_for_this_numpy(case, "")
    else:
        yield Cure("Upgrade NumPy", Install((f"numpy<{limit}" if limit else "numpy",), upgrade=True))


def _built_for_this_numpy(case: Case, limit: str) -> Cure:
    raiser = _raiser(case)
    why = f"The framework needs a NumPy below {limit}, so compile" if limit else "Compile"
    summary = f"{why} {raiser or 'the package that raised the error'} for the installed NumPy"
    if name := modules.DISTRIBUTIONS.get(raiser or ""):
        again = Install((name,), afresh=True, alone=True, isolated=False, from_source=True)
        return Cure(summary, Install(("cython<3", "wheel")), again)
    options = "--force-reinstall --no-deps --no-build-isolation --no-binary :all:"
    return Cure(f"{summary}: install it again with pip's {options}")


@cures(PROTOBUF_TOO_NEW)
def _older_protobuf(case: Case) -> Iterator[Cure]:
    if required := as_required(case):
        yield from required
        return
    accepted = accepted_range(case, "protobuf")
    removed_function = any("Descriptors" not in symptom.origin.text for symptom in case.diagnosis.explains)
    if removed_function and not case.diagnosis.fact(PastLimit).limit:
        options = [("protobuf<5", "4.25"), *([("protobuf<6", "5.29")] if case.message_has("GetPrototype") else [])]
    else:
        options = [("protobuf==3.20.3", "3.20.3")]
    fitting = (one for one in (*options, ("protobuf==3.19.6", "3.19.6")) if accepted.has(one[1]))
    if found := next(fitting, None):
        yield Cure("Go back to a protobuf that the package knows", Dependency(found[0], Version(found[1])))
    if case.message_has("Descriptors"):
        summary = "Keep this protobuf, and use its slower Python parser, which still reads the old generated code"
        yield Cure(summary, SetVariable("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python"))
    elif not found:
        yield Cure(
            f"Upgrade {_raiser(case) or 'the package that the traceback ends in'}: TensorFlow needs this protobuf"
        )


@cures(PROTOBUF_TOO_OLD)
def _newer_protobuf(case: Case) -> Iterator[Cure]:
    if required := as_required(case):
        yield from required
        return
    accepted, stated = accepted_range(case, "protobuf"), re.search(r"gencode (\d+\.\d+\.\d+)", _said(case))
    named = (first for words, first in _FIRST_PROTOBUF_WITH.items() if case.message_has(words))
    needed = stated[1] if stated else next(named, "")
    both_ways = Cure(
        "Install the one protobuf that reads both old and new generated code",
        Dependency("protobuf==3.20.3", Version("3.20.3")),
        note="pip warns that TensorFlow asks for an older one" if accepted.limit == "3.20" else "",
    )
    if needed and accepted.limit and not Version(needed).below(accepted.limit):
        yield _older_generated_code(case, accepted)
        yield from [both_ways] if needed == "3.20.3" else []
        return
    if needed and Version(needed).major < 4 and accepted.has("3.20.3"):
        yield both_ways if needed == "3.20.3" else Cure("Upgrade protobuf", Dependency(f"protobuf>={needed},<3.21"))
    else:  # generated code is refused by a runtime that is two majors ahead
        lowest = max(filter(None, (needed, accepted.lowest)), key=Version, default="")
        limit = accepted.limit or (str(Version(lowest).major + 1) if stated else "")
        yield Cure(
            "Upgrade protobuf", Install((dependencies.Accepted(lowest, limit).requirement("protobuf"),), upgrade=True)
        )
    yield Cure("Generate the _pb2.py files again with a protoc no newer than the installed protobuf")


def _older_generated_code(case: Case, accepted: dependencies.Accepted) -> Cure:
    why, protobuf = f"This TensorFlow needs a protobuf below {accepted.limit}", accepted.requirement("protobuf")
    if (raiser := _raiser(case)) and raiser != "object_detection":
        name = modules.DISTRIBUTIONS.get(raiser) or (raiser.replace("_", "-") if raiser.startswith("tensor") else None)
        summary = f"{why}. Go back to a release of {raiser} that was made for such a one"
        return Cure(summary, *([Install((name, protobuf))] if name else []))
    return Cure(
        f"{why}. Install a protoc of that time, then compile the .proto files again with "
        "`python -m grpc_tools.protoc -I. --python_out=.` in place of protoc",
        Install(("grpcio-tools", protobuf)),
    )


@adapts(NUMPY_TOO_NEW)
def _for_numba(case: Case, general: list[Cure]) -> list[Cure]:
    for last in map(Version, case.details("last")):
        return [
            Cure("Install the NumPy that this Numba accepts", Dependency(f"numpy<{last.major}.{last.parts[1] + 1}")),
            Cure("Upgrade Numba, unless another package pins it", Install(("numba",), upgrade=True)),
        ]
    return general

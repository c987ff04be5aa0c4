"""NumPy or protobuf, which break frameworks most often, is too new or too old."""

from collections.abc import Iterator

from msgspec import Struct

from cudamend import frameworks
from cudamend.catalog.dependencies import undeclared_numpy_limit
from cudamend.findings.conditions import gpu_found
from cudamend.findings.fault import FATAL, PREDICTED, Diagnosis, Fault, rule
from cudamend.findings.weights import Strength, Weight
from cudamend.model.message import Message, unless, wording
from cudamend.model.report import Severity
from cudamend.model.stack import Package, Stack

NUMPY_ALIAS_REMOVED = Message(
    "numpy-alias-removed",
    wording("module 'numpy' has no attribute", after=r" '(?:object|bool|int|float|str|complex|typeDict|long)'"),
    wording("Cannot convert a symbolic Tensor", after=r".{0,200}to a numpy array"),
    sure=True,
)
NUMBA_REFUSES_NUMPY = Message(
    "numba-refuses-numpy", wording("Numba needs NumPy", after=r" (?P<last>\d\.\d{1,2}) or less"),
    sure=True, details={"last": r"\d\.\d{1,2}"},
)  # fmt: skip
# TensorFlow marks NumPy's functions as it is imported, and NumPy 2.6 has some of them in C.
NUMPY_FUNCTION_SEALED = Message(
    "numpy-function-sealed",
    wording("'builtin_function_or_method' object has no attribute '_tf_api_names'", framework="tensorflow"),
    sure=True,
)
NUMPY_BROKEN = Message(
    "numpy-broken", "Numpy is not available", "multiarray failed to import",
    wording("Failed to initialize NumPy", after=unless("No module named 'numpy'", 3)),
    "umath failed to import", "numpy.dtype size changed, may indicate",
    "Unable to convert function return value to a Python type", "initialization of _internal failed without raising",
    order=330, check="packages",
)  # fmt: skip
# Only code that was compiled with NumPy 2 spells it with the underscore, and no NumPy 2 is too new for that.
NUMPY_2_WANTED = Message("numpy-2-wanted", wording("multiarray failed to import", before=r"\._core\."), order=325)
PROTOBUF_TOO_NEW_MESSAGE = Message(
    "protobuf-too-new", "Descriptors cannot not be created directly", "Descriptors cannot be created directly",
    "'SymbolDatabase' object has no attribute 'GetPrototype'",
    "unexpected keyword argument 'including_default_value_fields'",
    order=340, sure=True,
)  # fmt: skip
# TensorFlow's C++ code prints this as it starts, and goes on.
PROTOBUF_FACTORY_GONE = Message(
    "protobuf-factory-gone", "'MessageFactory' object has no attribute 'GetPrototype'",
    order=341, sure=True, fatal=False,
)  # fmt: skip
PROTOBUF_TOO_OLD_MESSAGE = Message(
    "protobuf-too-old", "cannot import name 'builder' from 'google.protobuf",
    "cannot import name 'runtime_version' from 'google.protobuf", "incompatible Protobuf Gencode/Runtime versions",
    "mismatched Protobuf Gencode/Runtime major versions", "has no attribute '_internal_create_key'",
    "unexpected keyword argument 'serialized_options'", "unexpected keyword argument 'create_key'",
    order=350, sure=True,
)  # fmt: skip


def _numpy_of_major(stack: Stack, first: bool) -> Package | None:
    numpy = stack.package("numpy")
    return numpy if numpy and numpy.version and (numpy.version.major < 2) == first else None


NUMPY_TOO_NEW = Fault(
    "numpy-too-new", "dependency-mismatch", "NumPy is too new for an installed package",
    "Code compiled for NumPy 1 cannot run on NumPy 2, NumPy 1.24 removed aliases such as np.object, and TensorFlow "
    "2.20 to 2.22 do not import beside NumPy 2.6. Many frameworks set no upper limit, so pip gives them a "
    "NumPy that breaks them.",
    example="A module that was compiled using NumPy 1.x cannot be run in NumPy 2.1.3 as it may crash.",
    messages=[
        Message(
            "numpy-too-new", "compiled using NumPy 1.x cannot be run in", "_ARRAY_API not found",
            "was removed in the NumPy 2.0 release", "Unable to avoid copy while creating an array",
            "module compiled against ABI version 0x1000009",
            sure=True,
        ),
        NUMPY_ALIAS_REMOVED,
        NUMBA_REFUSES_NUMPY,
        NUMPY_FUNCTION_SEALED,
    ],
    suspect_in={NUMPY_BROKEN: 3},
)  # fmt: skip
NUMPY_TOO_OLD = Fault(
    "numpy-too-old", "dependency-mismatch", "NumPy is too old for an installed package",
    "A package was compiled against a newer NumPy than the one installed, mostly because a later install lowered "
    "NumPy.",
    example="RuntimeError: module compiled against API version 0x10 but this version of numpy is 0xe",
    messages=[Message(
        "numpy-too-old", "module compiled against API version", "module was compiled against NumPy C-API version",
        "No module named 'numpy._core", "module 'numpy' has no attribute 'dtypes'",
        "numpy.ndarray size changed, may indicate", "module 'numpy.dtypes' has no attribute",
        order=320, sure=True,
    )],
    suspect_in={NUMPY_BROKEN: 1, NUMPY_2_WANTED: 3},
    weights=[
        Weight(lambda stack, _: _numpy_of_major(stack, first=True), Strength.DECISIVE, "made-up-numpy-1"),
        Weight(lambda stack, _: _numpy_of_major(stack, first=False), Strength.RULES_OUT, "made-up-numpy-2"),
    ],
)  # fmt: skip
PROTOBUF_TOO_NEW = Fault(
    "protobuf-too-new", "dependency-mismatch", "protobuf is too new for an installed package",
    "protobuf 4 refuses code generated by protoc before 3.19, and protobuf 5 and 6 removed functions that older "
    "packages call.",
    example="TypeError: Descriptors cannot not be created directly.",
    messages=[PROTOBUF_TOO_NEW_MESSAGE, PROTOBUF_FACTORY_GONE],
)  # fmt: skip
PROTOBUF_TOO_OLD = Fault(
    "protobuf-too-old", "dependency-mismatch", "protobuf is too old for an installed package",
    "Generated code needs a protobuf at least as new as the protoc that wrote it. The Object Detection API meets this "
    "when a new protoc is used beside an old TensorFlow.",
    example="ImportError: cannot import name 'builder' from 'google.protobuf.internal'",
    messages=[PROTOBUF_TOO_OLD_MESSAGE],
)  # fmt: skip
TOO_NEW = {"numpy": NUMPY_TOO_NEW, "protobuf": PROTOBUF_TOO_NEW}
TOO_OLD = {"numpy": NUMPY_TOO_OLD, "protobuf": PROTOBUF_TOO_OLD}


class PastLimit(Struct, frozen=True):
    """The first release of the dependency that the release table knows to break the framework."""

    limit: str = ""


@rule()
def dependency_limits(stack: Stack) -> Iterator[Diagnosis]:
    """Compare NumPy and protobuf with the limits that the release table gives for each framework."""
    for framework in frameworks.in_question(stack):
        package, release = framework.package(stack), framework.release(stack)
        for name, limit in release.limits.items() if release else ():
            # An examined TensorFlow shows its own limits; the table adds those that NumPy 2 and later set.
            if stack.inspection and name != "numpy":
                continue
            dependency, limit = stack.package(name), undeclared_numpy_limit(limit) if stack.inspection else limit
            if package and dependency and dependency.version and not dependency.version.below(limit):
                origins = (dependency.origin, package.origin)
                summary = (
                    f"{name} {dependency.version} is too new for {framework.title} {package.version}, which needs "
                    f"one below {limit}"
                )
                severity: Severity = (
                    "warning"
                    if (name not in framework.imports and not stack.inspection) or gpu_found(stack)
                    else "error"
                )
                impact = FATAL if stack.inspection and severity == "error" else PREDICTED
                yield Diagnosis(
                    TOO_NEW[name], "likely", origins, summary, severity, framework.name, PastLimit(limit), impact=impact
                )

"""Failed builds. The installer's last line only says that one failed; the compiler's first error says why."""

import re
from collections.abc import Iterator

from cudamend.model.stack import Failure
from cudamend.sources.log.exceptions import Located
from cudamend.sources.log.paste import Paste, Span

_TOOL = r"(?:nvcc|gcc|g\+\+|c\+\+|cc|cl|tcc|clang\+*|hipcc|ninja|cmake|make|link)(?:-\d+)?(?:\.exe)?"
_FAILED = (
    r"failed (?:building (?:wheel|editable) for|to build(?: installable wheels for some \S+ based projects)?)"
    r"[ (']+(?P<package>[a-z][\w.-]*\b)(?! engine)(?P<address>[:+]\S*/)?|could not build wheels for (?P<wheel>[\w.-]+)"
    r"|error building extension '(?P<extension>\w+)|ninja: build stopped|ninja build failed|did not run successfully"
    r"|error compiling objects for extension|metadata-generation-failed|subprocess-exited-with-error|cmake build failed"
    rf"|command '\[?'?(?:[^' ]{{0,200}}|[^']{{0,200}}[\\/])(?<![\w.-]){_TOOL}'"
    r"|make(?:\[\d+\])?: \* (?:\[|no rule)"  # of its three stars, two go as Markdown's
    r"|configuring incomplete, errors|(?<!\d)\d+ errors? detected in the compilation"
    r"|the build backend returned an error|compilation terminated|compileerror|c\+\+ compile error"
    r"|command '\['which', '[gc]\+\+'|error compiling cython file|command errored out with exit status"
    r"|legacy-install-failure|running setup\.py (?:install|develop) for (?P<legacy>[\w.-]+) \.\.\. error"
)
_FAILED_WORDS = (
    "failed building", "to build", "not build", "error building", "build stopped", "build failed", "run successfully",
    "error compiling", "generation-f", "exited-with", "command '", ": * ", "incomplete, e", "in the compilation",
    "build backend", "compilation terminated", "compileerror", "compile error", "errored out",
    "legacy-inst", "... error",
)  # fmt: skip
# GCC and Clang, nvcc and MSVC, the tools' own errors, CMake, and Cython.
_FIRST_ERROR = (
    r"\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|inl|hip)(?::\d+(?::\d+)?|\(\d+(?:,\d+)?\)) ?: (?:fatal |catastrophic )?error\b"
    r"|\b(?:nvcc|ptxas|nvlink) (?:fatal|error) ?:|(?:cc1plus|cc1|gcc|g\+\+|c\+\+|tcc|clang): (?:fatal )?error:"
    r"|(?:fatal )?error (?:c|msb)\d{4}"
    r"|\bcmake error(?: at| in|:)|microsoft visual c\+\+ [\d.]+ or greater is required"
    r"|(?<!warning: )(?<![^ ])[^ ]{1,200}\.(?:pyx|pxd|pxi):\d+:\d+: "
)
_FIRST_ERROR_WORDS = (
    ": error", ": fatal", ": catas", "nvcc ", "ptxas ", "nvlink ", "error c", "error msb", "cmake error", "visual c++",
    ".pyx:", ".pxd:", ".pxi:",
)  # fmt: skip
# Healthy programs try the linker to see what is installed, so its errors count only where a build is said to fail.
_LINKER_ERROR = r"(?:fatal )?error lnk\d{4}|\bld(?:\.\w+)?: (?:error: )?cannot find|: undefined reference to"
_NOT_A_PACKAGE = ("the", "a", "from", "with", "on", "for", "in", "it", "engine", "because", "and", "wheel", "cuda")


def read_build(paste: Paste, exceptions: list[Located]) -> Iterator[Located]:
    """Yield the failed build, quoting its compiler's first error, or else the exception of its build script."""
    signs = [
        match
        for _, match in zip(range(50), paste.find(_FAILED, _FAILED_WORDS), strict=False)
        if match["package"] not in _NOT_A_PACKAGE
    ]
    error = paste.first(_FIRST_ERROR, _FIRST_ERROR_WORDS)
    if (
        error and not signs and paste.as_written(error).endswith(" Error")
    ):  # a program's own check; compilers write "error"
        error = None
    link_ends_it = "ld returned 1 exit status" in paste.lower[-60:] and "(.text" in paste.lower[-2000:]
    error = error or (paste.first(_LINKER_ERROR) if signs or link_ends_it else None)
    if not signs and not (error and not _compiled_at_run_time(paste, error.start())):
        return
    names = (
        name
        for match in signs
        if not match["address"]
        for name in match.group("package", "wheel", "extension", "legacy")
    )
    script = next((one for one in exceptions if one.failure.role == "own"), None)
    span = error.span() if error else _last_error_of_script(paste) or signs[0].span()
    origin = script.failure.origin if script and not error else paste.origin(span)
    first = min(span[0], *(match.start() for match in signs[:1]), *([script.span[0]] if script else [span[0]]))
    last = max([span[1] + 300, *(match.end() for match in signs)])
    missing = script.failure.missing if script and not error else None
    name = next(filter(None, names), "").rstrip(".") or (_being_prepared(paste, signs[0].start()) if signs else "")
    release, holder = _release_of(paste, name), _holder_of(paste, name)
    failure = Failure("build", origin, name, called_by=holder, about_gpu=True, missing=missing, release=release)
    yield Located((first, last), failure)


def _last_error_of_script(paste: Paste) -> Span | None:
    """Return the line with which setuptools gave up, or else the last of the output that pip quotes."""
    pattern = r"error in [\w.-]+ setup command: |error: command '[^']+' failed: no such|error: can't find rust"
    found = paste.first(pattern, ("setup command", "failed: no such", "find rust"))
    if found:
        return found.span()
    end = paste.first(r"(?<!lines of output\]) \[end of output\]", "[end of output]")
    return paste.line_span(end.start() - 1) if end else None


def _release_of(paste: Paste, name: str) -> str:
    """Return the version in pip's line that fetches the source of this package, or in uv's or Poetry's error."""
    spelt = _in_any_spelling(name)
    version = r"(\d{1,4}(?:\.\d{1,4}){1,3})"
    fetched = rf"(?:downloading|using cached) (?:\S*/)?{spelt}-{version}\.(?:tar\.gz|zip)"
    refused = rf"failed to build \W?{spelt}=={version}(?![\w.])|not with poetry but with {spelt} \({version}\)"
    found = paste.first(f"{fetched}|{refused}", (".tar.gz", ".zip", "==", "poetry")) if name else None
    return next(filter(None, found.groups())) if found else ""


def _holder_of(paste: Paste, name: str) -> str | None:
    """Return the package whose requirement keeps this one from later releases, by pip's line that collects it."""
    limited = r"(?=[<>=!~])\S{0,80}?(?:<|==|~=)\S{1,80} \(from ([a-z][\w-]{0,60})"
    found = paste.first(f"collecting {_in_any_spelling(name)}{limited}", "(from ") if name else None
    return found[1].rstrip("-") if found else None


def _in_any_spelling(name: str) -> str:
    return re.sub(r"[-_.]", "[-_.]", name)


def _being_prepared(paste: Paste, offset: int) -> str:
    """Return the source package that pip fetched last. If reading its metadata fails, pip's errors do not name it."""
    _, collecting, since = paste.before(offset, 1000).rpartition("collecting ")
    fetched = re.match(r"([a-z][\w.-]*)(?![\w.+:-]).{0,400}\.tar\.gz", since)
    is_next = collecting and not re.search(r"processing |obtaining |building w", since)
    return fetched[1] if fetched and is_next else ""


def _compiled_at_run_time(paste: Paste, offset: int) -> bool:
    """Whether NVRTC or XLA's ptxas printed this, and not a build."""
    return bool(re.search(r"nvrtc|compileexception|ptxas|jitify", paste.lower[max(0, offset - 1500) : offset + 300]))

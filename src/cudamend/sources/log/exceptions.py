"""Python's exceptions in a log, each with the frames that lead to it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from cudamend.catalog.failures import GPU_WORDS, RELAYING_EXCEPTIONS, RELAYING_TEXT
from cudamend.model.failure import Missing, MissingKind
from cudamend.model.stack import Failure
from cudamend.sources.log.frames import Frame, without_lookups
from cudamend.sources.log.paste import Paste, Span
from cudamend.sources.log.progress import earlier_work
from cudamend.sources.log.stages import sizes_in, stage_of
from cudamend.sources.log.statements import is_happening

_EXCEPTIONS_READ = 400
_MESSAGE_LENGTH = 600
_FRAME_GAP = 900  # a frame that is further from the next belongs to another traceback
_ENDINGS = ("Error", "Exception", "Group", "StopIteration", "Interrupt", "Exit", "Failed", "Unsupported", "Found")
# The class is found by its ending, and its start is read backwards: a search for every word would be slow.
_ENDING = re.compile(rf"(?:{'|'.join(_ENDINGS)}|Missing|Resources|Empty|Conflict|Expired|Fail)\b")
_RAISED = re.compile(r"raise (?:[a-z_.]{1,80}\.)?([A-Z][A-Za-z]{3,60})\(")
_CLASS = re.compile(r"(?<![\w./\\-])((?:[a-z_]\w*\.|[A-Z]{2,8}\.)*)([A-Z]\w*|)$")
_MESSAGE_START = re.compile(
    r"(?:\((?P<inner>\w+)\))?(?: \(see above for traceback\))?(?: ?:(?!:) ?|\((?=['\"]))"
    r"|[ *-]{1,6}Exception Message:\** ?"  # ComfyUI's report gives the class and the message a line each
)
_IN_CODE = re.compile(r"\b(?:raise|except|class|def|import|raises|isinstance\(\w+,)[ (]*(?:[\w.]+, )*$|= $")
_BEFORE_A_COLON = re.compile(r"\b(?:except|class) $")  # a frame's line of code may well end in "import (" or "raise"
_HEADING = re.compile(r"traceback \(most recent call last\)")
_HANDLED = "during handling of the above exception"
_CAUSED = "the above exception was the direct cause"
_IGNORED = re.compile(r"exception ignored (?:in|on|while)|error in atexit|error in sys\.excepthook|--- logging error")
_SHORTAGE = re.compile(r"(?i)out ?of ?memory|ResourceExhausted|ALLOC_FAILED|(?:attempting|failed) to allocate")
_NAME = r"['\"]?(?P<name>\w+)['\"]?"
_CALL = r"(?P<owner>[\w.<>]+)\(\)"
_MISSING: tuple[tuple[MissingKind, str, str], ...] = (
    ("name", "import name", rf"cannot import name {_NAME} from (?:partially \w+ module )?['\"]?(?P<owner>[\w.]*\w)"),
    ("name", "no attribute", rf"module ['\"](?P<owner>[\w.]+)['\"] has no attribute {_NAME}"),
    ("name", "no attribute", rf"^\W*(?P<owner>[a-z]\w*\.[\w.]+) has no attribute {_NAME} ?; furthermore"),  # SciPy's
    ("module", "No module", r"No module named ['\"]?(?:(?P<owner>[\w.]+)\.)?(?P<name>\w+)"),
    ("attribute", "no attribute", rf"['\"](?P<owner>[\w.]+)['\"] (?:object )?has no attribute {_NAME}"),
    ("argument", "argument", rf"{_CALL} got (?:an unexpected|multiple values for)(?: keyword)? argument {_NAME}"),
    ("signature", "argument", rf"{_CALL}(?: missing \d+ required| takes |: incompatible function| expected)"),
)  # fmt: skip
_GONE = r"\W*(?!np\.)(?P<owner>[a-z][\w.]*)\.(?P<name>\w+) (?:is|was|has been) (?:deprecated|removed)(?P<since> in )?"
# A Paste has lost the two stars, which Markdown uses too.
_PASSES_ON = re.compile(r" (?:return |\w+ = )?(?:fn|func|f|wrapped)\((?:self, )?(?:\*args, )? ?kwargs\)")
_CLASS_OF = {"name": "ImportError", "module": "ModuleNotFoundError", "argument": "TypeError", "signature": "TypeError"}
_TELLS_CLASS = (
    ("' is not defined", "NameError"),
    ("No package metadata was found", "PackageNotFoundError"),
    ("[Errno 2]", "FileNotFoundError"),
    ("' object is not ", "TypeError"),
    ("index out of range", "IndexError"),
)


class Located(NamedTuple):
    """A failure, and the stretch of text that reports it."""

    span: Span
    failure: Failure


def read_exceptions(paste: Paste, frames: list[Frame]) -> Iterator[Located]:
    found = [span for _, span in zip(range(_EXCEPTIONS_READ), _classes(paste, frames), strict=False)]
    starts = [frame.span[0] for frame in frames]
    previous_end, ignored = 0, False
    for index, (start, name, text_start) in enumerate(found):
        following = found[index + 1][0] if index + 1 < len(found) else len(paste.text)
        own = _leading_to(frames[bisect_left(starts, previous_end) : bisect_left(starts, start)], start)
        lead = paste.lower[max(previous_end, (own[0].span[0] if own else start) - 400) : start]
        end = _message_end(paste, text_start, min(following, text_start + _MESSAGE_LENGTH), frames, starts)
        message = paste.text[text_start:end]
        chained = _HANDLED in lead or _CAUSED in lead
        ignored = bool(_IGNORED.search(lead)) or (ignored and chained)
        # If the text ends before the next exception, this one is all that is known of the failure.
        handled = index + 1 < len(found) and _HANDLED in paste.lower[text_start : min(following, text_start + 3000)]
        # "RuntimeError: Worker failed: ValueError: ..." only wraps the next one, which takes over its frames.
        wraps = following - text_start < 200 and not any(text_start <= at < following for at in starts)
        wraps = wraps and following < len(paste.text) and paste.text[:following].rstrip().endswith((":", "'", '"'))
        first_line = message[:250].partition(" ERROR ")[0]  # there the next record begins
        relays = name in RELAYING_EXCEPTIONS or bool(re.search(RELAYING_TEXT, first_line, re.IGNORECASE))
        code = paste.text[own[-1].span[1] : start] if own else ""
        callers = without_lookups(own)
        missing = _missing(first_line) or _removed(name, first_line, callers[-1].package if callers else None)
        callers = _without_wrappers(paste, callers, start) if missing and name == "TypeError" else callers
        raised_in = callers[-1].package if callers else None
        mine = next((frame for frame in reversed(callers) if frame.package is None), None)
        is_shortage = _SHORTAGE.search(f"{name} {first_line}")
        my_line = _code_under(paste, mine, own) if mine and raised_in else ""
        failure = Failure(
            "exception",
            paste.origin((start, text_start)),
            name,
            raised_in=raised_in,
            called_by=next((one.package for one in reversed(callers) if one.package != raised_in), None),
            own_frame=paste.origin(mine.span) if mine else None,
            role="survived" if ignored or handled else "relay" if relays or wraps or _CAUSED in lead else "own",
            about_gpu=bool(re.search(GPU_WORDS, _without_paths(f"{name} {code} {first_line}"), re.IGNORECASE)),
            missing=missing,
            stage=stage_of(paste, own, start) if is_shortage or "same device" in first_line else None,
            sizes=sizes_in(paste, own, start) if is_shortage else (),
            came_after=earlier_work(paste, own[0].span[0] if own else start) if is_shortage else None,
            at_import=bool(re.match(r"\s*(?:from [\w.]+ )?import \w", my_line)),
            wrote_name=bool(
                missing and missing.name and re.search(rf"[(, ]{missing.name}=|=['\"]{missing.name}['\"]", my_line)
            ),
            defined_in_text=bool(missing and not raised_in and _is_defined(paste, missing)),
        )
        yield Located((own[0].span[0] if own else start, end), failure)
        previous_end = previous_end if wraps else text_start


def _without_wrappers(paste: Paste, frames: list[Frame], end: int) -> list[Frame]:
    """Drop the innermost frames of decorators, which only pass on the arguments of the frame above them."""
    while len(frames) > 1 and _PASSES_ON.match(paste.text, frames[-1].span[1], end):
        frames = frames[:-1]
    return frames


def _removed(exception: str, message: str, caller: str | None) -> Missing | None:
    """Return the name in "a.b is deprecated". NumPy's errors have their own findings.

    So has "removed in RELEASE", unless another package uses the name: a later release of that one may do without it.
    """
    found = re.match(_GONE, message, re.ASCII) if exception == "AttributeError" else None
    if found is None or (found["since"] and caller in (None, found["owner"].partition(".")[0])):
        return None
    return Missing("name", found["owner"], found["name"])


def _is_defined(paste: Paste, missing: Missing) -> bool:
    """Whether a line of the text defines the class or function that should have had the name."""
    if missing.kind in ("module", "name"):
        return False
    owner = re.escape(missing.owner.partition(".")[0])
    # What a class inherits from a library is that library's to change.
    bases = r"(?:[\w.]*(?:Module|object))?" if missing.kind == "attribute" else rf"(?![\w.]*\b{owner}\b)[^()]*"
    places = re.finditer(rf"def {owner}\(|class {owner}(?:\({bases}\))?:", paste.text)
    return any(paste.line_span(place.start())[0] == place.start() for place in places)


def read_bare_message(paste: Paste) -> Iterator[Located]:
    """Yield a last line that is one of Python's messages about a missing name, copied without its class."""
    end = len(paste.text.rstrip())
    start = paste.line_span(max(0, end - 1))[0]
    line = paste.text[start:end].strip()
    if passed_on := re.search(r"(?i)\b(?:cannot import|failed to (?:import|load))\b.{0,300}?: ", line):
        line = line[passed_on.end() :] if "warn" not in line.lower() else line
    if end - start < _MESSAGE_LENGTH and any(re.match(pattern, line, re.ASCII) for _, _, pattern in _MISSING):
        missing = _missing(line)
        if missing and not re.search(r"(?i)proceeding|skipp|ignor|falling back|disabl", line):
            name = _class_of(missing, line)
            yield Located((start, end), Failure("exception", paste.origin((start, end)), name, missing=missing))


def read_message_above_frames(paste: Paste, frames: list[Frame]) -> Iterator[Located]:
    """Yield the error of ComfyUI's dialogue, which gives the message without its class, and then the frames."""
    heading = paste.first(r"error occurred when executing [^:]{1,100}: ", "error occurred when executing")
    if heading is None:
        return
    start, end = heading.end(), paste.line_span(heading.end())[1]
    message = paste.text[start : min(end, start + _MESSAGE_LENGTH)]
    missing = _missing(message)
    name = _class_of(missing, message) if missing else next((one for said, one in _TELLS_CLASS if said in message), "")
    callers = without_lookups([frame for frame in frames if frame.span[0] >= end])
    mine = next((paste.origin(frame.span) for frame in reversed(callers) if frame.package is None), None)
    if name:
        raised_in = callers[-1].package if callers else None
        origin = paste.origin((start, end))
        yield Located((start, end), Failure("exception", origin, name, raised_in, own_frame=mine, missing=missing))


def _class_of(missing: Missing, message: str) -> str:
    return "AttributeError" if "attribute" in message else _CLASS_OF[missing.kind]


def _classes(paste: Paste, frames: list[Frame]) -> Iterator[tuple[int, str, int]]:
    """Yield the start, the class and the start of the message of each line that reports an exception."""
    text, ends = paste.text, [frame.span[1] for frame in frames]
    # A class of any other name is known from the line that raises it.
    raised = {name for name in _RAISED.findall(text) if not _ENDING.search(name)} if frames else set()
    endings = re.compile(rf"{_ENDING.pattern}|\b(?:{'|'.join(sorted(raised)[:20])})(?=: )") if raised else _ENDING
    for ending in endings.finditer(text):
        word = _CLASS.search(text[max(0, ending.start() - 120) : ending.start()])
        if word is None:
            continue
        start, name = ending.start() - len(word[0]), word[2] + ending[0]
        before = bisect_left(ends, start + 1)
        after_frame = before > 0 and start - ends[before - 1] < _FRAME_GAP
        certain = bool(word[1]) or (bool(word[2]) and ending[0] in ("Error", "Exception"))
        if not (certain or (after_frame and name not in ("Error", "Failed", "Found", "Missing"))):
            continue
        if paste.before(start, 12).endswith("> exception=") and _HEADING.search(paste.lower, start, start + 1000):
            continue  # asyncio describes the task, and then prints its traceback
        in_code = _BEFORE_A_COLON if text.startswith(":", ending.end()) else _IN_CODE
        if in_code.search(paste.before(start, 60)) or not is_happening(paste, (start, ending.end())):
            continue
        if message := _MESSAGE_START.match(text, ending.end()):
            if ":" in message[0] or not after_frame:
                yield start, message["inner"] or name, message.end()
        elif _HEADING.match(paste.lower, ending.end() + 1):  # IPython names the class first, and again at the end
            if not re.search(rf"\b{name}\b", text[ending.end() :]):
                yield start, name, ending.end()
        elif after_frame and (paste.line_span(start)[1] == ending.end() or name == "KeyboardInterrupt"):
            yield start, name, ending.end()


def _leading_to(frames: list[Frame], start: int) -> list[Frame]:
    """Return the last run of frames that reaches this place without a long gap."""
    count = 0
    for frame in reversed(frames):
        if start - frame.span[1] > _FRAME_GAP:
            break
        start, count = frame.span[0], count + 1
    return frames[len(frames) - count :]


def _code_under(paste: Paste, frame: Frame, frames: list[Frame]) -> str:
    """Return the code under this frame, from the line that IPython's arrow marks if there is one."""
    code = paste.text[frame.span[1] : frames[frames.index(frame) + 1].span[0]]
    marked = re.search(r"-> ?\d+ ", code)
    return code[marked.end() if marked else 0 :]


def _message_end(paste: Paste, start: int, limit: int, frames: list[Frame], starts: list[int]) -> int:
    next_frame = bisect_left(starts, start)
    limit = min(limit, frames[next_frame].span[0]) if next_frame < len(frames) else limit
    heading = _HEADING.search(paste.lower, start, limit)
    return heading.start() if heading else min(limit, len(paste.text))


def _without_paths(text: str) -> str:
    """An environment is often called "gpu" or "cuda118", which says nothing about the error."""
    return re.sub(r"[^\s\\/]{0,80}[\\/]", "", text)


def _missing(message: str) -> Missing | None:
    for kind, word, pattern in _MISSING:
        if word in message and (found := re.search(pattern, message, re.ASCII)):
            parts = found.groupdict()
            return Missing(kind, parts["owner"] or "", parts.get("name") or "")
    return None

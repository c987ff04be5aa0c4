"""Ordinary words that speak of a failure, for a text in which no traceback, crash or error line shows one."""

import re
from collections.abc import Iterator

from cudamend.sources.log.paste import Paste

ACCOUNT = 400  # characters at each end of a text, where a person or a program says how the job went
_SHORT_TEXT = 6000
_COMPLAINT = (
    r"\b(?:fails?|failed|failing|failure|crash(?:es|ed|ing)?|hangs?|hanging|hung|stuck|freezes|dies|died|aborts|aborted"
    r"|tim(?:ed|ing) out|unable to|errors? out|never (?:starts|finishes|ends)"
    r"|does(?: not|n't) (?:work|start|run|load|train)|not working|broke|broken|garbage|gibberish|deadlocks?|stalls"
    r"|error(?!:|[ =]+[\d.]+\b)|failures|uncaught|must be|no such file|insufficient|please (?:re)?install"
    r"|(?:is|are|was) not (?:installed|initiali[sz]ed|defined|found)|out of bounds|mismatch"
    r"|could(?: not|n't)(?! collect)|cannot|can't|not (?:yet )?supported|not compatible|incompatible"
    r"|not (?:a )?valid|invalid|command not found|but got|no (?:new|further|more) (?:output|progress)"
    r"|not reachable|unreachable|has no attribute|non-zero (?:exit|status)"
    r"|(?<!cuda )out of memory|(?<!except )[a-z]{3,20}error(?=: [a-z]))"
    r"\b(?!(?: \w+)? ?[:=] ?0\b)(?![=_-])"
)
# Healthy logs have these too, but do not end on them.
_LAST_WORDS = re.compile(
    r"\b(?:not found|does(?: not|n't) exist|already exists|is empty|permission denied"
    r"|(?:is|are) required|not set|not enough|too few)\b"
)
# These count at any level of logging.
_JOB_ENDS = re.compile(
    r"\b(?:training|job|run|evaluation|inference) (?:has |was )?(?:failed|crashed|aborted|diverged)\b"
    r"|\b(?:aborting|giving up|no space left on device|(?:could not|failed to|unable to) save)\b"
    r"|\b(?:received|detected) (?:sigint|keyboardinterrupt)\b"
)
# How a program starts the sentence with which it exits, and a person does not start a question.
_EXIT_SENTENCE = re.compile(
    r"please (?:give|pass|provide|specify|set|run|download|choose|select)\b|usage: |missing |you (?:must|need to) "
    r"|nothing to |no (?!(?:errors?|problems?|issues?|idea|warnings?)\b)[a-z]+ (?:\w+ )?(?:found|in|given|under)\b"
)
_REMARK = re.compile("DEBUG|INFO|WARNING")
# glog's and PyTorch's levels below an error, Python's warnings, and a setting that a program does without.
_QUIET_LINE = re.compile(r"(?:\[rank\d+\]:)?\[?[IVW]\d{3,4} \d\d:|\S+\.py:\d+: \w+Warning: |.{0,200} may be ignored")


def complaints(paste: Paste) -> Iterator[re.Match[str]]:
    """Yield the words that speak of a failure. In a long log only its first and last lines are someone's account."""
    ending = max(0, len(paste.text) - ACCOUNT)
    for sign in paste.find(_COMPLAINT):
        inside = len(paste.text) > _SHORT_TEXT and ACCOUNT < sign.start() < ending
        if not inside and not _is_only_a_remark(paste, sign.start()):
            yield sign
    yield from _JOB_ENDS.finditer(paste.lower, ending)
    last_line = paste.line_span(max(0, len(paste.text) - 1))[0]
    if not _REMARK.search(paste.text, last_line, last_line + 120):
        if sentence := _EXIT_SENTENCE.match(paste.lower, last_line):
            yield sentence
        yield from _LAST_WORDS.finditer(paste.lower, max(last_line, ending))


def _is_only_a_remark(paste: Paste, offset: int) -> bool:
    """Whether the line at this offset is logged as a note or a warning."""
    start = max(paste.line_span(offset)[0], offset - 120)
    return bool(_REMARK.search(paste.text, start, offset) or _QUIET_LINE.match(paste.whole_line(offset)))

"""Telling what a person says they have from what they say they need, tried or once had."""

import re

from cudamend.sources.log.paste import Paste, Span

NUMBER = r"\d{1,4}(?:\.\d{1,4}){1,3}"

_NOT_CURRENT_BEFORE = re.compile(
    r"(?:\b(?:work(?:s|ed|ing)?|fine|ok|okay)(?: \w+){0,2} (?:with|on|in|using|under)|\brequires?|\bneeds?|\bsupports?"
    r"|compatible with|(?:built|compiled) (?:for|against|with)|\bthan|download and install|please (?:\w+ to"
    r"|install|use)"
    r"|at least|(?:grad|updat|mov|switch|chang)\w+ from|\bwent from|unlike|\bsince|\bbefore|\buntil"
    r"|instead of|expected|uninstall(?:ing|ed)"
    r"|(?:solved|fixed|cured) (?:by |with |using |in )+|existing installation:|e\.g\.,?|for example,?"
    r"|removed in|deprecated in|starting (?:in|with|from))(?: the| an?)? ?(?:\w+ [\d.*x]{1,8} and )?$"
)
_NOT_CURRENT_AFTER = re.compile(
    r"\S{0,12} (?:\w+ )?(?:fine|ok|okay)\b|\S{0,12} work(?:s|ed)\b|\+(?![a-z])| (?:or|and) (?:above|later"
    r"|newer|higher|earlier|older)"
)
_TALKED_ABOUT = re.compile(
    r"\b(?:(?:i|we)(?: have|'ve| already)* (?:fixed|solved|resolved|got rid of)|if you (?:see|get|hit)"
    r"|used to (?:get|see|have)|no longer (?:get|see)|last (?:year|month),? (?:i|we) (?:had|got))"
    r"(?: the| an?| this)?(?: error)?:? ['\"]?(?:[\w ]{1,40}: )?$"
)
# IPython and Rich show the numbered lines around a frame, and with them errors that were not raised.
_IN_SOURCE = re.compile(r"(?<![>❱] )(?<!\S)\d{1,5} [│ ]*(?:raise \w+\(f?|f)\"[^\"]*$")
# A script may print its own source. No traceback shows the condition above the line that raised.
_UNDER_A_CONDITION = re.compile(
    r"(?<!\S)(?:(?:el)?if [^:]{1,120}|else|except[^:]{0,60}): raise [\w.]+\(f?['\"][^'\"]*$"
)
# A sample of a dataset, or a request to a model, may speak of any error.
_IN_A_SAMPLE = re.compile(
    r"\b(?:question|prompt|instruction|answer|completion|chosen|rejected)(?:['\"]: |: (?=')|=)(?:'[^']*|\"[^\"]*)$"
)
# A setting may list the errors to retry on or to ignore.
_IN_A_LIST = re.compile(
    r"(?:retry|ignor|suppress|pattern|expected|transient|recoverable)\w*['\"]? ?[:=] ?"
    r"(?:[\[(]['\"][^\])]*|(?P<yaml>- .*))$"
)


def is_current(paste: Paste, span: Span) -> bool:
    """False for "needs CUDA 11.0", "fine with torch 2.1" and "2.3 worked"."""
    return not (_NOT_CURRENT_BEFORE.search(paste.before(span[0], 40)) or _NOT_CURRENT_AFTER.match(paste.lower, span[1]))


def is_happening(paste: Paste, span: Span) -> bool:
    """False for a message that a sentence, a line of code or a sample of data only talks about."""
    return not (
        _TALKED_ABOUT.search(paste.before(span[0], 80))
        or _IN_SOURCE.search(paste.before(span[0], 160))
        or _UNDER_A_CONDITION.search(paste.before(span[0], 200))
        or _IN_A_SAMPLE.search(paste.before(span[0], min(300, span[0] - paste.line_span(span[0])[0])))
        or _is_listed(paste, span[0])
        or _is_in_a_chat(paste, span[0])
        or re.match(r"['\"] in ", paste.lower[span[1] : span[1] + 5])
    )


def is_chat(paste: Paste) -> bool:
    """Whether a program logs the turns of a chat here. Alone, "[user]" may be the byline of a reply."""
    return "[assistant]" in paste.lower


def _is_in_a_chat(paste: Paste, start: int) -> bool:
    lead = paste.before(start, min(300, start - paste.line_span(start)[0]))
    return ("[user]" in lead or "[assistant]" in lead) and is_chat(paste)


def _is_listed(paste: Paste, start: int) -> bool:
    found = _IN_A_LIST.search(paste.before(start, 240))
    return bool(found and (not found["yaml"] or paste.text.startswith("- ", paste.line_span(start)[0])))

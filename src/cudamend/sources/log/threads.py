"""Finding the first machine in a thread in which several people, or several machines, speak."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from cudamend.sources.log.hardware import SMI_HEADER, SMI_ROW
from cudamend.sources.log.paste import Paste, Span
from cudamend.sources.log.statements import is_chat

_NAME = r"(?<![\w.-])@?([a-z][\w-]{1,38})"
_DATE = r"(?:on )?(?:[a-z]{3,9}\.? \d\d?|\d\d? [a-z]{3,9}|\d{4}-\d\d-\d\d|(?:\w+ ){1,2}ago|yesterday|last \w+)"
_BYLINES = (
    (rf"{_NAME} (?:commented|replied|answered) {_DATE}", ("commented", "replied", "answered")),
    (rf"{_NAME} · (?:comment|description) ·", " · "),
    (rf"{_NAME}(?: <\S{{1,80}}>)? wrote:", " wrote:"),
)
_UNNAMED_USER = r"(?<!\S)(?<![=,(] )\[(user_?(?:\d{1,9}|[a-z])?)\](?![^\s:])", "[user"  # but no list or index in code
_REPLIES_HEADING = r"most upvoted comments|top comments|\b\d+ answers?\b sorted by"
_SOMEONE_ELSE = (
    r"\b(?:same (?:\w+ )?(?:issue|problem|error|thing) (?:here|for me)|same here|me too"
    r"|(?:i|we)(?: am|'m| are|'ve)? (?:also |too )(?:\w+ ){1,2}(?:the same|this|a similar) (?:issue|problem|error)"
    r"|(?:i|we)(?: am|'m| are)? (?:have|having|had|facing|experienc\w+|hit) (?:the |exactly the )?(?:same"
    r"|a similar) (?:issue|problem)"
    r"|(?:on|with) (?:another|a different|a second|my other|our other|the other) (?:machine|computer|pc"
    r"|server|laptop|node))"
)
_HEADING = re.compile(
    r"(?i)std|code|env|log|sys|assistant|conda|pip|out|err|info|warn|debug|rank|setup|end|default|general"
)
_REPORT_STARTS = ("collecting environment information", "os platform and distribution")


class _Post(NamedTuple):
    span: Span
    author: str | None


class Division(NamedTuple):
    first: list[Span]
    others: list[Span]


def divide(paste: Paste, faults: list[int]) -> Division:
    """Split the text into the first machine's part and the rest. `faults` are the offsets of its error messages."""
    posts = _posts(paste)
    # The text above the first byline is a title, unless it already holds the report.
    lead_end = posts[0].span[1]
    one_line = lead_end <= paste.line_span(0)[1] + 1
    titled = (
        len(posts) > 1
        and not posts[0].author
        and lead_end < 300
        and (one_line or min(faults, default=lead_end) >= lead_end)
    )
    reporter = posts[1].author if titled else posts[0].author
    own = [post.span for index, post in enumerate(posts) if index == 0 or (reporter and post.author == reporter)]
    cut = min(_changes_of_machine(paste.keeping(own), faults), default=len(paste.text))
    first = [(start, min(end, cut)) for start, end in own if start < cut]
    others = [post.span for post in posts if post.span not in own]
    others += [(max(start, cut), end) for start, end in own if end > cut]
    return Division(first, sorted(piece for span in others for piece in _at_each_speaker(paste, span)))


def _posts(paste: Paste) -> list[_Post]:
    starts: dict[int, str | None] = {0: None}
    starts.update((match.start(), None) for match in paste.find(_REPLIES_HEADING, ("comments", "sorted by")))
    for pattern, needs in _BYLINES if is_chat(paste) else (_UNNAMED_USER, *_BYLINES):
        starts.update((match.start(), match[1]) for match in paste.find(pattern, needs))
    handles = [
        match
        for match in paste.find(r"\[@?([a-z][\w-]{1,38})\]", "[")
        if paste.line_span(match.start()) == match.span()
        and not _HEADING.match(match[1])
        and paste.as_written(match).islower()
    ]
    if len({match[1] for match in handles}) > 1:
        starts.update((match.start(), match[1]) for match in handles)
    offsets = [*sorted(starts)[:500], len(paste.text)]
    return [_Post(span, starts[span[0]]) for span in pairwise(offsets)]


def _changes_of_machine(paste: Paste, faults: list[int]) -> Iterator[int]:
    first_fault = min((offset for offset in faults if paste.text[offset] != "\n"), default=len(paste.text))
    last_fault = max(faults, default=0)
    for match in paste.find(_SOMEONE_ELSE, ("same", "similar", " too", "also", "other", "different", "second")):
        # One sentence about another computer is a remark; a report of its own has output in it.
        if match.start() > first_fault and (not match[0].startswith(("on ", "with ")) or last_fault > match.start()):
            yield match.start()
    own = paste.first(r"\b(?:my|our) (?:setup|machine|computer|pc|laptop|server)\b", "'s ")
    for match in paste.find(r"(?:colleague|coworker|friend|teammate)'s (?:machine|computer|pc|laptop|server)", "'s "):
        if own and match.start() > 0:
            yield match.start()
    for marker in _REPORT_STARTS:
        first = paste.lower.find(marker)
        if first >= 0 and (second := paste.lower.find(marker, first + 1)) >= 0:
            yield second
    headers = list(zip(range(50), paste.find(SMI_HEADER, "version"), strict=False))
    for (_, one), (_, other) in pairwise(headers):
        rows = [re.compile(SMI_ROW).search(paste.lower, header.end(), header.end() + 900) for header in (one, other)]
        names = {row[1] for row in rows if row}
        if one[1].split(".")[:2] != other[1].split(".")[:2] or len(names) > 1:
            # Whoever puts the error above the table does so for the second machine too.
            later_faults = [offset for offset in faults if one.end() < offset < other.start()]
            yield later_faults[0] if later_faults and first_fault < one.start() else other.start()


def _at_each_speaker(paste: Paste, span: Span) -> list[Span]:
    """Replies signed at the end, as on mirror sites, have no byline to start them."""
    signature = re.compile(r"\w on [a-z]{3} \d\d?, \d{4}")
    ends = [match.end() for match in signature.finditer(paste.lower, *span)]
    return [(start, end) for start, end in pairwise([span[0], *ends[:100], span[1]]) if start < end]

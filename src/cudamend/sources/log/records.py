"""Logs kept as JSON, turned back into the text that the program printed.

The names of the fields are those of Docker's json-file driver, `journalctl -o json`, CloudWatch, Cloud Logging, Fluent
Bit, the Elastic Common Schema, python-json-logger, structlog, loguru, zap, logrus and pino.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone

import msgspec

from cudamend.sources.log.rows import Writer

Line = tuple[int, str, Writer]

_MESSAGES = ("log", "message", "msg", "textpayload", "event", "text", "body")
_LEVELS = ("level", "levelname", "severity", "severitytext", "severity_text", "loglevel", "log.level", "lvl")
_TIMES = ("time", "timestamp", "__realtime_timestamp", "asctime", "ts", "date", "datetime", "created", "ingestiontime")
_HOSTS = ("_hostname", "hostname", "host", "node", "nodename")
_RANKS = ("global_rank", "rank")
_BOOKKEEPING = {*_LEVELS, *_TIMES, *_HOSTS, *_RANKS, "stream", "priority", "levelno", "lineno", "logtag", "caller"}
_ERROR_FIELD = r"(?:^|[_.])(?:err|error|exc|exception)(?:$|[_.]?(?:info|text|message|msg|type|value)$)|stack|traceback"
_ERROR_LEVELS = ("err", "fatal", "crit", "panic", "emerg", "alert", "severe", "exception")
_INDENTED_MESSAGE = r'\s+"(?:message|MESSAGE|textPayload|log)" ?: "'
_NOBODY: Writer = (None, None, None)
_DEPTH = 4


def is_log(start: str) -> bool:
    """Whether JSON that starts like this holds a log, and not a model's settings or a data set."""
    said = re.search(r'"@?(?:log|message|msg|textpayload|event)" ?:', start, re.IGNORECASE)
    return bool(said and re.search(rf'"@?(?:{"|".join((*_TIMES, *_LEVELS, "stream"))})" ?:', start, re.IGNORECASE))


def decoded(lines: list[str], first: int) -> Iterator[Line]:
    """Yield each line with its number and its writer. One that holds no record is yielded as it is."""
    numbered: Iterable[tuple[int, str]] = enumerate(lines, first)
    if any('": "' in line or '" : "' in line for line in lines[:50]) and _is_indented(lines):
        numbered = _on_one_line(numbered)
    decoder = _Decoder()
    for number, line in numbered:
        yield from decoder.lines(number, line, _NOBODY, _DEPTH) if '{"' in line else [(number, line, _NOBODY)]
    yield from decoder.unfinished.values()


def _is_indented(lines: list[str]) -> bool:
    """Whether the records are spread over lines, as the clouds' command-line tools print them."""
    fields = sum(line.lstrip()[:1] in '"{}[]' for line in lines)
    return fields * 10 >= len(lines) * 9 and any(re.match(_INDENTED_MESSAGE, line) for line in lines)


def _on_one_line(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Gather the plain fields of each indented record. It takes the number of its message's line."""
    fields: dict[str, str] = {}
    place = 0
    for number, line in [*lines, (0, "}")]:
        text = line.strip().rstrip(",")
        if text.startswith(('"nextForwardToken"', '"nextBackwardToken"', '"nextToken"')):  # they only number the page
            continue
        if text.startswith('"') and re.match(r'"[^"]{1,80}" ?: [^[{]', text):
            fields[text[: text.index('"', 1)]] = text
            place = number if not place or re.match(_INDENTED_MESSAGE, line) else place
        elif text == "}" and fields:
            yield place, "{" + ",".join(fields.values()) + "}"
            fields, place = {}, 0
        elif text.strip("[]{}") and not text.endswith(("[", "{")):
            yield number, line


class _Decoder:
    def __init__(self) -> None:
        self.unfinished: dict[str, Line] = {}  # by stream: Docker splits a line at 16 KiB
        self._labels: set[str] = set()

    def lines(self, number: int, line: str, writer: Writer, depth: int) -> Iterator[Line]:
        start = line.find('{"', 0, 300)
        start -= start > 0 and line[start - 1] == "["
        try:
            value = msgspec.json.decode(line[start:].rstrip(", \r\n")) if start >= 0 and depth else None
        except (ValueError, RecursionError):
            value = None
        records = [fields for fields in map(_flat, _records(value)) if _message_key(fields)]
        if not records:
            yield number, line, writer
            return
        # What precedes a record is a collector's prefix, or a sentence that quotes it.
        lead = line[:start]
        for fields in records:
            yield from self._record(number, lead, fields, writer, depth)

    def _record(self, number: int, lead: str, fields: dict[str, object], outer: Writer, depth: int) -> Iterator[Line]:
        message = _text(fields.pop(_message_key(fields)))
        rank, host, time = _writer(fields)
        writer = (outer[0] if rank is None else rank, host or outer[1], time or outer[2])
        if fields.get("stream") in ("stdout", "stderr") and "time" in fields:
            stream = str(fields["stream"])
            number, begun, _ = self.unfinished.pop(stream, (number, "", writer))
            whole = message.endswith("\n") or len(message.encode(errors="replace")) < 16_000
            message = begun + message
            if not whole:
                self.unfinished[stream] = number, message, writer
                return
        labels, errors = _siblings(fields, message)
        # A label that each record repeats would stand between the lines of one message.
        news = [label for label in labels if label not in self._labels]
        self._labels.update(news)
        if news:
            yield number, lead + " ".join(news), writer
        heading = "ERROR " if _is_error(fields) else ""
        for text in (message.removesuffix("\n"), *errors):
            for line in text.split("\n"):
                for _, inner, by in self.lines(number, line, writer, depth - 1):
                    yield number, lead + heading + inner, by
                    heading = ""


def _records(value: object) -> list[dict[str, object]]:
    """A record, a list of them, or an answer that holds such a list."""
    if isinstance(value, dict):
        value = next((value[key] for key in ("events", "logEvents", "entries") if key in value), [value])
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _flat(record: dict[str, object], path: str = "", depth: int = _DEPTH) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in record.items():
        name = path + key.lower().lstrip("@")
        if isinstance(value, dict) and depth:
            fields |= _flat(value, "" if name in ("jsonpayload", "record", "fields") else f"{name}.", depth - 1)
        elif value is not None:
            fields[name] = value
    return fields


def _message_key(fields: dict[str, object]) -> str:
    return next((key for key in _MESSAGES if isinstance(fields.get(key), (str, list))), "")


def _text(value: object) -> str:
    if not isinstance(value, list):
        return str(value)
    if all(isinstance(item, int) and 0 <= item < 256 for item in value):  # journald's form for text with colours
        return bytes(value).decode(errors="replace")
    return "\n".join(
        item.rstrip("\n") if isinstance(item, str) else msgspec.json.encode(item).decode() for item in value
    )


def _siblings(fields: dict[str, object], message: str) -> tuple[list[str], list[str]]:
    """Return the other fields that say something: as labels, and as texts that belong after the message."""
    labels, texts = [], []
    for key, value in fields.items():
        if not value or key in _BOOKKEEPING or key.startswith(("_", "syslog_")) or key.endswith(("id", "timestamp")):
            continue
        text = _text(value)
        if key.startswith(("time.", "elapsed.", "level.", "host.")) or (len(text) > 20 and text in message):
            continue
        if "\n" in text.strip():
            texts.append(text)
        elif isinstance(value, (str, list)) and re.search(_ERROR_FIELD, key):
            texts.append(f"{key}: {text}")
        else:
            labels.append(f"{key}={text}")
    return labels, texts


def _is_error(fields: dict[str, object]) -> bool:
    level = next((fields[key] for key in (*_LEVELS, "level.name") if key in fields), "")
    by_syslog = "__realtime_timestamp" in fields and fields.get("priority") in ("0", "1", "2", "3")
    return by_syslog or level in (50, 60) or str(level).lower().startswith(_ERROR_LEVELS)  # the numbers are pino's


def _writer(fields: dict[str, object]) -> Writer:
    rank, host, time = (
        next((str(fields[key]) for key in keys if key in fields), "")
        for keys in (_RANKS, (*_HOSTS, "host.name"), (*_TIMES, "time.repr"))
    )
    if seconds := re.fullmatch(r"([12]\d{9})\.?(\d*)", time, re.ASCII):  # since 1970, in any unit
        moment = datetime.fromtimestamp(int(seconds[1]), timezone.utc)
        time = f"{moment:%Y-%m-%dT%H:%M:%S}.{seconds[2][:9] or 0}Z"
    return (
        int(rank) if re.fullmatch(r"[0-9]{1,6}", rank) else None,
        host if re.fullmatch(r"\w[\w.-]{0,252}", host, re.ASCII) else None,
        time if re.fullmatch(r"[\d/:.,TZ +-]{8,40}", time, re.ASCII) else None,
    )

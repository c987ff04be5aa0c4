"""The frames of tracebacks, as Python, IPython, Rich and pytest print them."""

import re
from typing import NamedTuple

from cudamend.sources.log.paste import Paste, Span

_FRAMES_READ = 5000
_LINK = r"(?:\]\([^ ()]{1,400}\))?"  # Colab's paths are pasted as Markdown links
# Each finds the end of a frame's path. The path itself is read backwards, since it may have spaces.
_PLACE = (
    r"(?:\.pyx?|[\w-]>|bin[\\/][\w.-]{1,40})\"?, line \d+(?:,? in (?P<python>[\w<>.]+))?"
    rf"|\.pyx?(?::\d+[,:]?)?{_LINK} in (?P<other>[\w<>.]+)|\.py:\d+: (?=> |[a-z.]*(?:error|exception)\b)"
    rf"|\bcell in ?\[\d+\](?:, line \d+)?|<ipython-input-[\w-]{{1,40}}>{_LINK}(?: in \S+)?"
)
_PATH = re.compile(r"(?:\"[^\"]{0,300}|[^\s\"]{0,300})$")
_INSTALLED = re.compile(r".*(?:site|dist)-packages[\\/]{1,2}(?:(google|nvidia)[\\/]{1,2})?([a-z_]\w{0,60})")
_PYTHONS_OWN = re.compile(
    r"[\\/]lib(?:64)?[\\/]{1,2}python\d\.\d+t?[\\/]|<frozen|<string|__autograph_generated|[\\/]bin[\\/][\w.-]+\"?,"
    r"|[\\/]lib[\\/]{1,2}(?:\w+\.py|(?:importlib|multiprocessing|concurrent|asyncio|ctypes|json|unittest)[\\/])"
)
# These only look a name up for the frame above them, which is the one that wants it.
_LOOKS_UP = ("__getattr__", "__getattribute__", "import_module", "_getattr", "getattr", "_sub_module_deprecation")


class Frame(NamedTuple):
    span: Span
    package: str | None  # the installed package that it is in; None for the program's own code
    function: str


def read_frames(paste: Paste) -> list[Frame]:
    """Return the frames in reading order, without those of Python's own library."""
    frames = []
    places = paste.find(_PLACE, (", line ", ".py", "cell in", "ipython-input"))
    for _, place in zip(range(_FRAMES_READ), places, strict=False):
        before = paste.before(place.start(), 300)
        path = min((found[0] for found in _PATH.finditer(before)), key=lambda text: not text.startswith('"'))
        if place["python"] is None and ", line" not in place[0]:
            path = before.rpartition(" ")[2]
        span = (place.start() - len(path), place.end())
        function = place["python"] or place["other"] or ""
        if installed := _INSTALLED.match(path + place[0]):
            frames.append(Frame(span, paste.text[span[0] + installed.start(2) : span[0] + installed.end(2)], function))
        elif not _PYTHONS_OWN.search(path + place[0]):
            frames.append(Frame(span, None, function))
    return frames


def without_lookups(frames: list[Frame]) -> list[Frame]:
    """Drop the innermost frames that only look up a name."""
    while frames and frames[-1].function.rpartition(".")[2] in _LOOKS_UP:
        frames = frames[:-1]
    return frames

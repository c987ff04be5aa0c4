"""Which installed packages a log runs through, and from which folders."""

import re
from bisect import bisect_right
from collections import Counter

from cudamend.frameworks import FRAMEWORKS
from cudamend.model.stack import Copy, Fact
from cudamend.sources.log.paste import Paste

_FRAMEWORK_OF = {module: name for name, one in FRAMEWORKS.items() for module in (*one.modules, *one.log.modules)}
_BUILT_ON = _FRAMEWORK_OF | {module: name for name, one in FRAMEWORKS.items() for module in one.log.built_on_it}
_VOICES = {name: one.log.voice for name, one in FRAMEWORKS.items() if one.log.voice}
_INSTALLED = r"(?:site|dist)-packages[\\/]{1,2}([a-z_]\w{0,60})"
_EXTENSION_NOT_IMPORTED = r"failed to import (?:from )?([a-z]\w{0,60})\.\w{0,30}_c\b"
_FOLDER = re.compile(r"(?:[a-z]:\\[^\"':]{0,250}|[~.]{0,2}/[^\s\"':(\[]{0,250})$")
_FRAMES_READ = 5000
_FOLDERS_KEPT = 12  # of one package: the rules compare them in pairs
_REACH = 700


class Modules:
    def __init__(self, paste: Paste) -> None:
        self._paste = paste
        frames = zip(range(_FRAMES_READ), paste.find(_INSTALLED, "-packages"), strict=False)
        # A search path lists folders that the program never ran through.
        self._frames = [
            match for _, match in frames if not re.search(r"path[:=] ?\S*$", paste.before(match.start(), 300))
        ]
        voices = [(match.span(), name) for name, voice in _VOICES.items() for match in paste.find(*voice)]
        voices += [(match.span(), match[1]) for match in paste.find(_EXTENSION_NOT_IMPORTED, "failed to import")]
        self._marks = sorted([(match.span(), match[1]) for match in self._frames] + voices)

    def at(self, offset: int) -> str | None:
        """The framework or other package that speaks at this place."""
        index = bisect_right(self._marks, offset, key=lambda mark: mark[0][0])
        recent = [name for (start, _), name in self._marks[max(0, index - 4) : index] if offset - start < _REACH]
        name = next((name for name in reversed(recent) if name not in ("nvidia", "importlib", "ctypes")), None)
        return _FRAMEWORK_OF.get(name, name) if name else None

    def running(self) -> tuple[Fact[str], ...]:
        """The frameworks at work. One that a traceback runs through comes before one that only logs."""
        frames = Counter(_BUILT_ON.get(match[1]) for match in self._frames)
        first_seen = {_BUILT_ON[name]: span for span, name in reversed(self._marks) if name in _BUILT_ON}
        order = sorted(
            first_seen, key=lambda name: (-frames[name], FRAMEWORKS[name].log.logs_on_import, first_seen[name])
        )
        return tuple(Fact(name, self._paste.origin(first_seen[name])) for name in order)

    def copies(self) -> tuple[Copy, ...]:
        found: dict[tuple[str, str], Copy] = {}
        folders: Counter[str] = Counter()
        for match in self._frames:
            if folder := _FOLDER.search(self._paste.before(match.start(), 260)):
                start = match.start() - len(folder[0])
                path = self._paste.text[start : match.start(1)].rstrip("\\/")
                if (match[1], path.lower()) not in found and len(found) < 200 and folders[match[1]] < _FOLDERS_KEPT:
                    folders[match[1]] += 1
                    found[match[1], path.lower()] = Copy(match[1], path, self._paste.origin((start, match.end())))
        return tuple(found.values())

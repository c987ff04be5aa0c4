"""Whether a job had done several steps or whole runs before it failed, by its counters and its progress bar."""

import re
from collections import defaultdict

from cudamend.model.failure import EarlierWork
from cudamend.sources.log.paste import Paste

_OUTPUT_READ, _LEAST_STEPS = 1500, 3  # the second step is the first that has the optimizer's state beside it
_MOST_STEPS = 10_000_000  # a longer bar counts bytes
_PREPARING = r"load|scan|map|tokeni|extract|process|filter|cach|read|split"
_AT_WORK = r"loss|\bacc|(?:step|iter|batch)\W{0,3}\d+/\d"
_NOT_ALIKE = r"fail|skip|batch.?size"  # those runs did not finish, or may have been smaller
_COUNTER = r"\b(step|iter|iteration|batch|epoch|trial|fold)\W{0,3}(\d{1,9})\b"
_PROGRESS_BAR = r"([^|%]{0,40})%\|[^|]{0,200}\| ?(\d{1,9})/(\d{1,9}) \["


def earlier_work(paste: Paste, start: int) -> EarlierWork | None:
    """Read the counters in the output just before the traceback at `start`."""
    output = paste.before(start, _OUTPUT_READ)
    counts: defaultdict[str, list[int]] = defaultdict(list)
    for word, number in re.findall(_COUNTER, output):
        counts[word].append(int(number))
    rising = {word for word, numbers in counts.items() if len(set(numbers)) > 1 and numbers == sorted(numbers)}
    if rising & {"trial", "fold"}:
        return None if re.search(_NOT_ALIKE, output) else "runs"
    bars = (bar for bar in re.findall(_PROGRESS_BAR, output)[-1:] if not re.search(_PREPARING, bar[0]))
    in_a_bar = any(_LEAST_STEPS <= int(done) < int(total) < _MOST_STEPS for _, done, total in bars)
    counted = any(counts[word][-1] >= _LEAST_STEPS for word in rising) and re.search(_AT_WORK, output)
    return "steps" if in_a_bar or counted else None

"""Jupyter notebooks: the cells' outputs, and those lines of their code that install, configure or define a class."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

import msgspec
from msgspec import Struct

from cudamend.model.report import InputError
from cudamend.sources.log import sieve
from cudamend.sources.log.paste import Excerpt

LIMIT_MB = 100
_READ_WHOLE = 512 * 1024
# Other code is left out: `print("No GPU found")` is no evidence that it was printed.
_TELLING_CODE = re.compile(
    r"\s*[!%](?:pip|conda|apt|env)|[^#]*(?:CUDA_VISIBLE_DEVICES|allow_growth|set_memory_growth)"
    r"|class \w+(?:\([\w., ]*\))?: *$",
    re.IGNORECASE,
)

_Text = str | list[str]


class _Data(Struct):
    plain: _Text = msgspec.field(name="text/plain", default="")


class _Output(Struct):
    text: _Text = ""
    data: _Data = msgspec.field(default_factory=_Data)
    traceback: list[str] = []
    ename: str = ""
    evalue: str = ""


class _Cell(Struct):
    cell_type: str
    source: _Text = ""
    outputs: list[_Output] = []


class _Metadata(Struct):
    kaggle: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    colab: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    accelerator: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    language_info: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)


class Notebook(Struct):
    cells: list[_Cell]
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


def notebook_excerpts(source: str, chunks: Iterator[str]) -> list[Excerpt]:
    notebook = parse(source, chunks)
    excerpts = [Excerpt(source, 1, "Google Colab notebook" if notebook.metadata.colab else "Jupyter notebook")]
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "code":
            code = [line if _TELLING_CODE.match(line[:500]) else "" for line in "".join(cell.source).split("\n")]
            excerpts.append(Excerpt(f"{source} cell {number}", 1, "\n".join(code)))
            excerpts.append(Excerpt(f"{source} cell {number} output", 1, "".join(map(_output_text, cell.outputs))))
    return excerpts if sum(len(excerpt.text) for excerpt in excerpts) <= _READ_WHOLE else _sieved(excerpts)


def parse(source: str, chunks: Iterator[str]) -> Notebook:
    content = bytearray()
    for chunk in chunks:
        content += chunk.encode(errors="replace")
        if len(content) > LIMIT_MB * 1_000_000:
            raise InputError(
                f"{source} is over the {LIMIT_MB} MB limit for notebooks; save the failing cell's output as text"
            )
    try:
        return msgspec.json.decode(content, type=Notebook)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{source} is not a valid notebook: {error}") from None


def _output_text(output: _Output) -> str:
    told = output.traceback and output.evalue.strip()[:40] in output.traceback[-1]
    error = [*output.traceback, *([f"{output.ename}: {output.evalue}"] if output.ename and not told else [])]
    return "".join(output.text) + "".join(f"{text}\n" for text in ("".join(output.data.plain), *error) if text)


def _sieved(cells: list[Excerpt]) -> list[Excerpt]:
    """Sieve all cells as one log, then give each kept line back to its cell."""
    first_lines = list(accumulate((cell.text.count("\n") + 1 for cell in cells), initial=1))
    text = "\n".join(cell.text for cell in cells)
    chunks = (text[start : start + _READ_WHOLE] for start in range(0, len(text), _READ_WHOLE))
    kept = []
    for excerpt in sieve.excerpts("", chunks):
        for number, line in enumerate(excerpt.text.split("\n"), excerpt.first_line):
            cell = bisect_right(first_lines, number) - 1
            kept.append(Excerpt(cells[cell].source, number - first_lines[cell] + 1, line))
    return kept

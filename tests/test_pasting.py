"""Text as people really save and paste it gives the verdict of the clean text."""

import json
import re
import textwrap
from functools import cache

import pytest
from support import CUDNN_LINE, REPORTS, THREADS, first, run

import cudamend


def each_line(change):
    return lambda text: "\n".join(change(line) for line in text.split("\n"))


def hard_wrapped(width):
    return each_line(lambda line: "\n".join(line[start : start + width] for start in range(0, len(line), width)))


DAMAGE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\r\n", "\n").replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "wrapped at 80": hard_wrapped(80),
    "wrapped at 119": hard_wrapped(119),
    "wrapped at 120": hard_wrapped(120),
    "wrapped between words": each_line(
        lambda line: textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False)
    ),
    "coloured": lambda text: re.sub(r"(\w*(?:Error|cuda|CUDA)\w*)", "\x1b[1;31m\\1\x1b[0m", text),
    "progress bars": each_line(lambda line: f"\r 10%|█   | 1/10 [00:01<00:09]\r{line}" if "Error: " in line else line),
    "quoted": each_line("> {}".format),
    "quoted twice": each_line("> > {}".format),
    "fenced": "```text\n{}\n```".format,
    "indented": each_line("    {}".format),
    "joined": lambda text: " ".join(text.splitlines()),
    "rank prefix": each_line("[rank0]: {}".format),
    "mpi prefix": each_line("[1,0]<stderr>:{}".format),
    "srun prefix": each_line("0: {}".format),
    "compose prefix": each_line("trainer-1  | {}".format),
    "worker prefix": each_line("(Worker pid=41) {}".format),
    "ci prefix": each_line("2024-05-01T10:00:00.1234567Z {}".format),
    "quoted and joined": lambda text: " ".join(f"> {line}" for line in text.splitlines()),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "curly quotes": lambda text: re.sub(r"'([^'\n]*)'", "\u2018\\1\u2019", text),
}


@cache
def verdict(text):
    return [finding.cause for finding in cudamend.explain(text).findings[:1]]


@pytest.mark.parametrize("step", [4, pytest.param(1, marks=pytest.mark.real)], ids=["quick", "all"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_same_verdict(damage, step):
    """The quick run gives each kind of damage the threads and another quarter of the reports."""
    reports = REPORTS[list(DAMAGE).index(damage) % step :: step]
    texts = {**THREADS, **{report["id"]: report["text"] for report in reports}}
    assert [name for name, text in texts.items() if verdict(DAMAGE[damage](text)) != verdict(text)] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", THREADS)
def test_same_findings_from_saved_files(name, encoding):
    saved = THREADS[name].replace("\n", "\r\n").encode(encoding, "replace")
    assert run("explain", "-", stdin=saved).output == run("explain", "-", stdin=THREADS[name]).output


def test_powershell_error_record():
    text = (
        "python : 2021-11-10 15:22:49.909803: E tensorflow/stream_executor/cuda/cuda_dnn.cc:362] Loaded "
        "runtime CuDNN \r\n"
        "library: 8.0.5 but source was compiled with: 8.1.0.\r\nAt line:1 char:1\r\n+ python train.py 2> log.txt\r\n"
        "    + CategoryInfo          : NotSpecified: (:String) [], RemoteException\r\n"
        "    + FullyQualifiedErrorId : NativeCommandError\r\n"
    )
    report = json.loads(run("explain", "--json", "-", stdin=text.encode("utf-16")).output)
    assert (report["findings"][0]["code"], report["findings"][0]["remedies"][0]["shell"]) == (
        "cudnn-older-than-build",
        "powershell",
    )


def test_line_numbers_are_those_of_the_file():
    assert first(f"one\r\n\r\n1%\r50%\r100%\r\n{CUDNN_LINE}\r\n").evidence[0].line == 4

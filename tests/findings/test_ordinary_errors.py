"""Errors that have nothing to do with the GPU get a cure of their own where the message allows one."""

import os
import subprocess
import sys

import pytest
from support import commands, first, raised


@pytest.mark.skipif(os.name == "nt", reason="it takes a POSIX shell")
def test_the_cure_for_a_narrow_encoding_works(tmp_path):
    (tmp_path / "job.py").write_text("print('\\u2713')\n", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    def after(*lines):
        script = "\n".join([*lines, f"{sys.executable} job.py"])
        return subprocess.run(["/bin/sh", "-c", script], cwd=tmp_path, env=ascii_only, capture_output=True)

    assert after(*first(after().stderr.decode()).remedies[0].commands).stdout.decode() == "\u2713\n"


def test_but_it_is_none_for_a_file_that_is_not_utf_8():
    error = "UnicodeDecodeError: 'utf-8' codec can't decode byte 0xff in position 0: invalid start byte"
    assert "PYTHONUTF8" not in str(commands(first(raised(error))))


def test_a_port_that_is_taken():
    assert "another port" in first(raised("OSError: [Errno 98] Address already in use")).remedies[0].summary


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("ERROR: [Errno 98] error while attempting to bind on address ('::', 80): address already in use", "port"),
        ("bash: ./go.sh: cannot execute: required file not found", "line endings"),
        ("bash: ./go.sh: /bin/bash^M: bad interpreter: No such file or directory", "line endings"),
    ],
)
def test_errors_without_a_traceback(line, advice):
    assert advice in first(line).remedies[0].summary

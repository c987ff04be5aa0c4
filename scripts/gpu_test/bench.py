"""What a step works with: cudamend's commands, the machine's facts, and a folder for its outputs."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpu_test.processes import Output, started
from gpu_test.redaction import redact_json, redact_text

_IN_TARGET = Path(__file__).with_name("in_target")
_SETTINGS = {
    "NO_GCE_CHECK": "true",  # or TensorFlow may look for Google's metadata server
    "ORT_DISABLE_TELEMETRY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "0",
    "NO_COLOR": "1",
    "COLUMNS": "120",
}


class Failed(Exception):
    """The step failed. The message says why."""


class Skipped(Exception):
    """The step cannot be tried here. The message says why."""


@dataclass
class Bench:
    cudamend: str  # the Python that runs cudamend
    python: str | None  # the Python under test
    seconds: float
    variables: Mapping[str, str] = field(default_factory=dict)
    stack: dict[str, Any] = field(default_factory=dict)  # the machine's facts before any fault
    not_passed: set[str] = field(default_factory=set)  # the names of the steps so far that failed or were skipped
    outputs: dict[str, str] = field(default_factory=dict)  # the running step's files, redacted, by name

    @property
    def environ(self) -> dict[str, str]:
        return {**os.environ, **_SETTINGS, **self.variables}

    @property
    def gpu(self) -> dict[str, Any]:
        """The first visible one, which the jobs use."""
        return dict(self.stack["gpus"][0])

    def with_variables(self, **variables: str) -> "Bench":
        return replace(self, variables={**self.variables, **variables})

    def report(self, command: str, *arguments: str, patience: float = 1) -> tuple[int | None, dict[str, Any]]:
        """Run a command with --json, save its report, and return its exit code and the report."""
        output = self._cudamend(command, "--json", *arguments, patience=patience)
        try:
            report = json.loads(output.stdout)
        except ValueError:
            raise Failed(f"`{command}` printed no JSON: {last_line(output.stderr)}") from None
        self.outputs[f"{command}.json"] = redact_json(report)
        return output.code, report

    def snapshot(self) -> None:
        """Save the machine's facts as they are now."""
        output = self._cudamend("snapshot")
        if output.code:
            raise Failed(f"`snapshot` failed: {last_line(output.stderr)}")
        self.outputs["machine.json"] = output.stdout

    def run_job(self, framework: str, action: str, size: int = 0) -> Output:
        """Start in_target/job.py with `run`. The job's log is in `stdout`, and what `run` says is in `stderr`."""
        job = [str(self.python), "-B", str(_IN_TARGET / "job.py"), framework, action, str(size), str(self.seconds)]
        output = self._cudamend("run", "--", *job)
        self.outputs |= {"job.log": redact_text(output.stdout), "run.txt": redact_text(output.stderr)}
        if reason := re.search("^not offered: (.*)", output.stdout, re.MULTILINE):
            raise Skipped(reason[1])
        return output

    def training_peak(self, config: Mapping[str, Any], job: Mapping[str, Any]) -> int:
        """Return the bytes that real training of this model takes."""
        with tempfile.TemporaryDirectory() as folder:
            cases = Path(folder, "cases.jsonl")
            cases.write_text(json.dumps({"config": config, "job": job, "trainer": False, "limits": []}), "ascii")
            command = [str(self.python), "-B", str(_IN_TARGET / "training_peak.py"), str(cases)]
            with started(command, self.environ) as child:
                output = child.wait(self.seconds)
        if output.stdout.startswith("not offered: "):
            raise Skipped(output.stdout.removeprefix("not offered: "))
        result = json.loads(output.stdout or "{}")
        if "peak" not in result:
            raise Failed(f"the model did not train: {result.get('error') or last_line(output.stderr)}")
        return int(result["peak"])

    def explain_saved(self, expected: str, *names: str) -> str | None:
        """Return the first code that `explain` gives for these saved outputs, and mark them for the replay test."""
        self.outputs["replay.json"] = json.dumps({"explain": names, "expected": expected}) + "\n"
        with tempfile.TemporaryDirectory() as folder:
            for name in names:
                Path(folder, name).write_text(self.outputs[name], encoding="utf-8")
            _, report = self.report("explain", *(str(Path(folder, name)) for name in names))
        return report["findings"][0]["code"] if report["findings"] else None

    @contextmanager
    def memory_held(self) -> Iterator[None]:
        """Have another process hold nearly all of the GPU's memory."""
        command = [str(self.python), "-B", str(_IN_TARGET / "hold_memory.py")]
        with started(command, self.environ) as holder:
            output = holder.wait_for_a_line(self.seconds)
            if output.stdout.startswith("refused: "):
                raise Skipped(output.stdout.removeprefix("refused: ").strip())
            if output.stdout.strip() != "holding":
                raise Failed(f"the GPU's memory could not be taken: {last_line(output.stderr)}")
            yield

    def _cudamend(self, command: str, *arguments: str, patience: float = 1) -> Output:
        # These are to answer from their files alone.
        python = ["--python", self.python] if self.python is not None and command not in ("explain", "fit") else []
        with started([self.cudamend, "-m", "cudamend", command, *python, *arguments], self.environ) as child:
            output = child.wait(self.seconds * patience)
        if output.code is None:
            self.outputs["timed-out.txt"] = redact_text(output.stdout + output.stderr)
            raise Failed(f"`{command}` did not end in {self.seconds * patience:g} seconds")
        return output


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:200] or "no message"


def codes_in(report: Mapping[str, Any], *severities: str) -> list[str]:
    """The codes of a report's findings of these severities, without the less likely alternatives."""
    return [item["code"] for item in report["findings"] if item["severity"] in severities and not item["alternative"]]


def closing_code(said: str) -> str | None:
    """The first code in the closing diagnosis of `run`, which has no --json."""
    found = re.search(r"^ +([a-z\d-]+) \S+ (?:certain|likely|possible)$", said, re.MULTILINE)
    return found[1] if found else None

import json
from pathlib import Path

from click.testing import CliRunner

import cudamend
import cudamend.api
from cudamend.cli import main
from cudamend.sources.log import files, reader

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data"
THREADS = {path.stem: path.read_text(encoding="utf-8") for path in sorted(DATA.glob("threads/*.txt"))}


def _reports(folder):
    lines = (line for path in sorted(DATA.glob(f"{folder}/*.jsonl")) for line in path.read_bytes().splitlines())
    return [json.loads(line) for line in lines if line]


REPORTS, RECENT = _reports("reports"), _reports("recent")
MADE_UP = [json.loads(line) for line in (DATA / "made-up.jsonl").read_text(encoding="utf-8").splitlines()]
FIRST_CODES = json.loads((DATA / "first-findings.json").read_text(encoding="utf-8"))
CUDNN_LINE = (
    "E tensorflow/stream_executor/cuda/cuda_dnn.cc:362] "
    "Loaded runtime CuDNN library: 8.0.5 but source was compiled with: 8.1.0."
)


def smi(driver, cuda, gpu, used=0, total=12000):
    return (
        f"| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: {cuda}     |\n"
        f"|   0  {gpu}  Off  | 00000000:03:00.0 Off |                  N/A |\n"
        f"|  0%   48C    P8    13W / 280W |    {used}MiB / {total}MiB |      0%      Default |\n"
    )


def not_loaded(file):
    return (
        f"W tensorflow/stream_executor/platform/default/dso_loader.cc:60] Could not load dynamic library '{file}'; "
        f"dlerror: {file}: cannot open shared object file: No such file or directory\n"
    )


def raised(error, path="train.py"):
    return f'Traceback (most recent call last):\n  File "{path}", line 2, in <module>\n    step()\n{error}\n'


def stack_of(text):
    return reader.read([files.from_string("text", text)]).stack


def first(text):
    return cudamend.explain(text).findings[0]


def errors(text):
    findings = cudamend.explain(text).findings
    return [finding.code for finding in findings if finding.severity == "error" and not finding.alternative]


def commands(finding):
    return "\n".join(command for remedy in finding.remedies for command in remedy.commands)


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False)

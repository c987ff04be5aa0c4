"""A log shows that the job's configuration, checkpoint or data is wrong."""

from collections.abc import Iterator, Mapping

from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.fault import Fault
from cudamend.model.message import Message, wording

_BAD_IMAGE = (
    "Unknown image file format",
    "Invalid JPEG data",
    "Unable to decode bytes as JPEG",
    "Invalid PNG data",
    "image file is truncated",
    "Number of channels inherent in the image must be",
    "Expected image (JPEG, PNG, or GIF), got",
)
JOB_INPUT_MESSAGE = Message(
    "bad-job-input",
    wording("Unsuccessful TensorSliceReader constructor", mistake="checkpoint-path"),
    wording("has no field named", mistake="field"),
    wording("NewRandomAccessFile failed to Create/Open", mistake="path"),
    wording("No such file or directory", before=r"Not.?Found(?:Error)?: .{0,250}\S; ", mistake="path"),  # TensorFlow's
    wording("can't open file", after=r" '[^']{1,300}': \[Errno 2\]", mistake="path"),
    wording("error while attempting to bind on address", after=r".{0,80}(?:in use|only one usage)", mistake="port"),
    wording("cannot execute: required file not found", before=r"\.(?:sh|py): ", mistake="line-endings"),
    wording("bad interpreter", before=r"\^M: ", mistake="line-endings"),
    wording("Parent directory", after=r" \S{1,300} does not exist", mistake="folder"),
    wording("attempted relative import with no known parent package", mistake="module"),
    wording("corrupted record at", "truncated record at", mistake="records"),
    wording("is required but could not be found", mistake="feature"),
    wording(*_BAD_IMAGE, mistake="image"),
    order=930,
)

BAD_JOB_INPUT = Fault(
    "bad-job-input", "code-or-data", "The job's configuration, checkpoint or data is wrong",
    "The stack works, and the job failed on one of its own inputs. The quoted line names it.",
    example="InvalidArgumentError: assertion failed: [maximum box coordinate value is larger than 1.100000: ] [1.5]",
    messages=[JOB_INPUT_MESSAGE],
)  # fmt: skip
# By the mistake that a message in a log shows. Other programs print most of these messages too.
ADVICE = {
    "checkpoint-path": "Name the checkpoint by the common start of its files, such as checkpoint/ckpt-0, without "
    ".index. A relative path starts from the folder in which the job is started",
    "field": "Check that field's spelling and its block. If both are right, the file was written for another release "
    "of the program that reads it",
    "path": "Correct the path. A relative one starts from the folder in which the job is started. Write it with "
    "forward slashes",
    "port": "Another process listens on that port, often an earlier run of the job. End it, or choose another port",
    "line-endings": "Save the script with Unix line endings, and see that the program in its first line exists",
    "folder": "Make that folder before the job saves into it",
    "module": "That file is part of a package. Start it from the folder above the package, as `python -m PACKAGE.FILE` "
    "without .py",
    "records": "A file of records is cut short, compressed, or no TFRecord. Write or copy it again",
    "feature": "Write the records with the feature that the line names, or read them without it",
    "image": "One of the images is cut short, or in a format that cannot be read. Save it again as JPEG or PNG, or "
    "leave it out",
}


def advice_for(case: Case, advice: Mapping[str, str]) -> str:
    """Return a sentence for each mistake that the log shows."""
    mistakes = list(dict.fromkeys(case.details("mistake")))
    if "placeholder" in mistakes:  # the messages about paths only repeat it
        mistakes = [mistake for mistake in mistakes if not mistake.endswith("path")]
    sentences = ". ".join(advice[mistake] for mistake in mistakes if mistake in advice)
    return sentences or "Correct the file or the setting that the quoted line names"


@cures(BAD_JOB_INPUT)
def _correct(case: Case) -> Iterator[Cure]:
    yield Cure(advice_for(case, ADVICE))

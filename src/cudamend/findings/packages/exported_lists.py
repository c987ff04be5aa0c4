"""A list of packages that was written in a conda environment, and that pip cannot install."""

from cudamend.findings.fault import Fault
from cudamend.model.message import Message, wording

REQUIREMENT_OF_OTHER_MACHINE = Fault(
    "requirement-of-other-machine", "dependency-mismatch", "A requirement names a folder of another machine",
    "For a package that conda installed, `pip freeze` writes the folder in which it was built, and not its version.",
    example="ERROR: Could not install packages due to an OSError: [Errno 2] No such file or directory: "
    "'/croot/certifi_1671487769961/work/certifi'",
    messages=[Message(
        "frozen-build-folder",
        wording(
            "No such file or directory", "Distribution not found at",
            after=r": \S{1,200}[\\/][\w.-]+_\d{13}\w*[\\/]+work",
        ),
        order=1907, sure=True,
    )],
    advice="In the requirements file, delete ` @ file://` and the rest of each line that has it. To write such a file "
    "with versions, use `python -m pip list --format=freeze`",
)  # fmt: skip
LIST_IS_CONDAS = Fault(
    "list-is-condas", "dependency-mismatch", "pip was given a list of conda's packages",
    "`conda list --export` writes NAME=VERSION=BUILD, which only conda reads.",
    example="ERROR: Invalid requirement: '_libgcc_mutex=0.1=main'",
    messages=[Message(
        "conda-spec-refused", wording("Invalid requirement", after=r": '[\w.-]+=[\w.+!]+=\w"), order=1906, sure=True,
    )],
    advice="Make the environment with `conda create -n NAME --file FILE`, after moving the lines that end in pypi_0 to "
    "a file for pip, as NAME==VERSION",
)  # fmt: skip

"""From the log of a missing name to the release that has it, on a loopback index."""

import json
import subprocess
import sys

import pytest
from native import needs_gcc
from repairs import User, contents
from support import run

from cudamend.index.contents import open_release

pytestmark = [pytest.mark.slow, needs_gcc]
OLD, NEW = "def quote(): ...", "def escape(): ..."


def offer(patient, name, code, *versions, requires=()):
    for version in versions:
        patient.index.wheel(name, version, requires, files={f"{name}/__init__.py": code})


def log_of(patient, code="import app"):
    result = subprocess.run([patient.python, "-c", code], capture_output=True, text=True)
    assert result.returncode
    return result.stderr


def explained(patient, log):
    return json.loads(run("explain", "-", "--json", "--python", patient.python, stdin=log).stdout)["findings"]


@pytest.fixture
def broken(patient):
    offer(patient, "lib", OLD, "1.0", "1.1", "1.2.0", "1.2.1")
    offer(patient, "lib", NEW, "1.3", "2.0")
    offer(patient, "app", "from lib import quote", "5.0", requires=["lib"])
    patient.install("app")
    return patient


def test_from_the_log_to_undo(broken):
    log, before = log_of(broken), contents(broken.site)
    first = explained(broken, log)[0]
    assert (first["confidence"], first["summary"]) == ("certain", "app 5.0 uses lib.quote, which lib 2.0 does not have")
    assert "fix --from LOG --python" in first["remedies"][0]["commands"][0]
    assert (broken.fix(log, User(False)).result, contents(broken.site)) == ("declined", before)
    report = broken.fix(log)
    assert ([step.summary for step in report.steps], report.exit_code) == (["Replace lib 2.0 with 1.2.1"], 0)
    assert broken.run("import app; print(app.quote.__name__)") == "quote"
    assert explained(broken, log)[0]["summary"].startswith("The installed lib 1.2.1 has lib.quote")
    assert broken.fix(log).notes[0].startswith("cudamend finds no fault of this environment in the log")
    assert (broken.undo().result, contents(broken.site)) == ("undone", before)


def test_run_names_both_releases(broken):
    result = subprocess.run(
        [sys.executable, "-m", "cudamend", "run", "--", broken.python, "-c", "import app"],
        capture_output=True,
        text=True,
    )
    assert "app 5.0 uses lib.quote, which lib 2.0 does not have" in " ".join(result.stderr.split())


def test_the_asker_moves_if_another_package_holds_the_provider(broken):
    offer(broken, "holder", "", "1.0", requires=["lib>=2"])
    broken.install("holder")
    log = log_of(broken)
    report = broken.fix(log)
    assert (report.result, report.exit_code) == ("unchanged", 1)
    assert report.problems[0].startswith("lib 1.2.1 has lib.quote, but holder 1.0 requires lib>=2. ")
    offer(broken, "app", "from lib import escape", "5.1", "6.0", requires=["lib"])
    assert [step.summary for step in broken.fix(log).steps] == ["Replace app 5.0 with 5.1"]
    assert broken.fix(log).result == "unchanged"


def test_a_later_release_that_takes_the_argument(patient):
    offer(patient, "lib", "class Client:\n    def __init__(self): ...", "1.0", "1.1")
    offer(patient, "lib", "class Client:\n    def __init__(self, proxy): ...", "1.2", "1.3")
    offer(patient, "app", "import lib\nlib.Client(proxy=1)", "5.0")
    patient.install("app", "lib==1.0")
    assert [step.summary for step in patient.fix(log_of(patient)).steps] == ["Replace lib 1.0 with 1.2"]


def test_a_release_that_only_seems_to_have_it_is_taken_back(broken):
    offer(broken, "lib", "if False:\n    quote = 1", "1.9")
    before = contents(broken.site)
    report = broken.fix(log_of(broken))
    assert (report.result, contents(broken.site)) == ("failed", before)
    assert report.problems[0].startswith("the new lib does not give lib.quote")


def test_a_slip_in_the_program_is_not_certain_and_changes_nothing(broken):
    log = log_of(broken, "from lib import qoute")
    assert explained(broken, log)[0]["confidence"] == "likely"
    report = broken.fix(log)
    assert (report.result, "was found that has lib.qoute" in report.problems[0]) == ("unchanged", True)


def test_a_stated_requirement_is_installed(patient):
    patient.install("numpy")
    report = patient.fix("ImportError: Numba needs NumPy 1.26 or less")
    assert ([step.summary for step in report.steps], report.exit_code) == (["Replace numpy 2.3.0 with 1.26.4"], 0)


def test_a_file_beside_the_script_that_hides_the_package(broken, tmp_path):
    (tmp_path / "lib.py").touch()
    (tmp_path / "job.py").write_text("import lib\nlib.escape()")
    log = subprocess.run([broken.python, tmp_path / "job.py"], capture_output=True, text=True).stderr
    report = broken.fix(log)
    assert (report.result, "package-hidden" in [one.code for one in report.findings]) == ("unchanged", True)


def test_the_log_is_believed_where_the_files_compute_their_names(patient):
    offer(patient, "lib", "globals().update({})", "1.0")
    offer(patient, "lib", OLD, "1.1")
    patient.install("lib==1.0")
    assert [step.summary for step in patient.fix(log_of(patient, "from lib import quote")).steps] == [
        "Replace lib 1.0 with 1.1"
    ]


def test_an_answer_beyond_a_release_that_cannot_be_read_is_refused(broken, monkeypatch):
    def unreadable(pin, *others):
        return None if pin.version == "1.2.1" else open_release(pin, *others)

    monkeypatch.setattr("cudamend.planner.repair.missing_names.open_release", unreadable)
    report = broken.fix(log_of(broken))
    assert (report.result, "1.2.1, which is nearer, could not be read" in report.problems[0]) == ("unchanged", True)


def test_an_old_release_gets_the_pkg_resources_that_it_imports(broken):
    offer(broken, "lib", f"import pkg_resources\n{OLD}", "1.2.2")
    broken.index.wheel("setuptools", "80.9", files={"pkg_resources/__init__.py": ""})
    broken.index.wheel("setuptools", "82.0", files={"setuptools/__init__.py": ""})
    assert broken.fix(log_of(broken)).result == "repaired"
    assert broken.run("import app; print(app.quote.__name__)") == "quote"


def test_a_release_that_takes_the_name_from_its_new_place_does_without_it(broken):
    broken.index.wheel("lib", "3.0", (), files={"lib/__init__.py": "", "lib/urls.py": OLD})
    offer(broken, "holder", "", "1.0", requires=["lib>=3"])
    broken.install("holder")
    offer(broken, "app", "from lib.urls import quote", "5.1", requires=["lib"])
    assert [step.summary for step in broken.fix(log_of(broken)).steps] == ["Replace app 5.0 with 5.1"]


def test_a_package_that_gets_its_absent_module_is_imported_afterwards(patient, tmp_path):
    offer(patient, "tqdm", "", "4.0")
    offer(patient, "app", "import tqdm\nraise ValueError('the next fault')", "5.0")
    patient.install("app")
    (tmp_path / "job.py").write_text("import app\n")
    log = subprocess.run([patient.python, tmp_path / "job.py"], capture_output=True, text=True).stderr
    report = patient.fix(log)
    assert (report.result, report.problems) == ("repaired", ("app still does not import: ValueError: the next fault",))

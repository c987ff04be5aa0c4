"""fix gets the build of an add-on that fits. tests/lab/test_real_building.py has the other ways, which take longer."""

from extensions import offer_source, offer_torch, offer_wheel, source_of, stand_in_toolkit, with_misfit
from native import needs_gcc
from repairs import User, contents

pytestmark = needs_gcc


def test_the_release_whose_binaries_fit_is_taken_though_all_have_the_same_metadata(patient):
    with_misfit(patient)
    offer_wheel(patient, "kernels", "1.1", "2.10.0")
    offer_wheel(patient, "kernels", "1.2", "2.10.0", targets="sm_90")
    report = patient.fix()
    assert (report.result, report.problems, patient.versions()["kernels"]) == ("repaired", (), "1.1")


def test_the_source_is_compiled_only_after_consent_and_undo_takes_it_back(patient):
    with_misfit(patient)
    offer_source(patient, "kernels", "1.0")
    stand_in_toolkit(patient)
    before, calls = contents(patient.prefix), patient.root / "nvcc-calls"
    user = User(lambda: not calls.exists())
    report = patient.fix(user=user)
    assert (report.result, report.problems, report.notes[0]) == ("repaired", (), user.plans[0].caution)
    assert "runs code from the package's source" in user.plans[0].caution
    assert [word for word in calls.read_text().split() if "gencode" in word] == ["-gencode=arch=compute_89,code=sm_89"]
    assert not list(patient.site.glob("kernels-*/direct_url.json"))
    assert (patient.undo().result, contents(patient.prefix)) == ("undone", before)


def test_an_add_on_whose_install_failed_is_compiled_and_installed(patient):
    patient.gpu(gpu="GeForce RTX 4090", capability="89")
    offer_torch(patient)
    patient.install("torch")
    offer_source(patient, "mmcv", "2.2.0")
    stand_in_toolkit(patient)
    before, log = contents(patient.prefix), "error: subprocess-exited-with-error\nERROR: Failed building wheel for {}"
    assert patient.fix(log.format("kernels")).result == "unchanged"
    report = patient.fix(log.format("mmcv"))
    assert (report.result, report.problems, report.exit_code) == ("repaired", (), 0)
    patient.run("import mmcv", PYTHONDONTWRITEBYTECODE="1")
    assert (patient.undo().result, contents(patient.prefix)) == ("undone", before)


def test_a_build_does_not_mix_the_environment_s_ninja_with_a_newer_one(patient):
    with_misfit(patient)
    patient.index.wheel("ninja", "1.10", files={"ninja/__init__.py": ""})
    patient.install("ninja==1.10")
    patient.index.wheel("ninja", "1.13", files={"ninja/__init__.py": "raise SystemExit('the newer one')"})
    files = source_of("kernels", "1.0")
    patient.index.sdist("kernels", "1.0", ["torch"], files=files | {"backend.py": f"import ninja{files['backend.py']}"})
    stand_in_toolkit(patient)
    report = patient.fix()
    assert (report.result, report.problems) == ("repaired", ())

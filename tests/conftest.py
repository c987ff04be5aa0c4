import pytest
from hypothesis import settings
from machines import Machine
from native import build_driver

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def machine(tmp_path, driver):
    return Machine(tmp_path, driver)


@pytest.fixture
def healthy(machine):
    machine.gpu()
    machine.cuda_wheels()
    machine.tensorflow()
    return machine

from contextlib import ExitStack, closing

import pytest

from scripts.nightly import Nightly
from scripts.standalone import Cluster, Driver


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as started:
        yield started


@pytest.fixture(scope="module")
def shared_driver(cluster):
    """Gives one application for as long as it survives its faults."""
    drivers = [Driver(cluster)]

    def living():
        if not drivers[-1].alive:
            drivers.append(Driver(cluster))
        return drivers[-1]

    yield living
    drivers[-1].close()


@pytest.fixture
def driver(shared_driver):
    return shared_driver()


@pytest.fixture
def new_driver(cluster):
    with ExitStack() as stack:
        yield lambda settings=None: stack.enter_context(closing(Driver(cluster, settings)))


@pytest.fixture
def job(tmp_path):
    return Nightly(tmp_path, rows=20_000, iterations=5)


@pytest.fixture(scope="module")
def undisturbed(shared_driver, tmp_path_factory):
    job = Nightly(tmp_path_factory.mktemp("undisturbed"), rows=20_000, iterations=5)
    assert shared_driver().run(*job.fit)["outcome"] == "accepted"
    return job.centers()

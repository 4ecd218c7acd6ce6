import pytest

from tests.kinds.gke.cloud import Gke


@pytest.fixture
def gke(world):
    return Gke(world)

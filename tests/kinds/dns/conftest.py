import pytest

from tests.kinds.dns.cloud import make_zone


@pytest.fixture
def existing_zone(world):
    make_zone(world)

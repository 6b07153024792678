import pytest


@pytest.fixture
def check(bin_dir):
    return bin_dir / "muster-check-collectives"


@pytest.fixture
def probe(bin_dir):
    return bin_dir.parent / "tests" / "collectives_probe"

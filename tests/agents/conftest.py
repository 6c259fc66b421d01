import pytest

from tests.agents.site import Site


@pytest.fixture
def site(environment, tmp_path):
    with Site(environment, tmp_path) as site:
        yield site

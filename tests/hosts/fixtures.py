import pytest

from tests.hosts.harness import Site


@pytest.fixture
def make_site(environment, tmp_path):
    sites = []

    def make(partitions=1, **variables):
        sites.append(Site(environment, tmp_path, partitions, **variables))
        return sites[-1]

    yield make
    for site in sites:
        site.close()

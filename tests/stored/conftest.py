import pytest

from tests.stored.fixtures import FORMATS


@pytest.fixture(scope="module", params=FORMATS, ids=lambda folder: folder.name)
def release(request):
    """The folder of one release's fixtures."""
    return request.param

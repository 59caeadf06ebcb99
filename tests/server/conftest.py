import pytest

from tests.helpers import picture, save, server


@pytest.fixture(scope="session")
def client(saved_run):
    with server("serve", saved_run, "--allow-origin", "https://App.example:443/page") as client:
        yield client


@pytest.fixture(scope="session")
def bare():
    with server("serve") as client:
        yield client


@pytest.fixture
def photo(tmp_path):
    return save(tmp_path / "<img src=x onerror=alert(1)>.jpg", picture("green", 99, (400, 300)))

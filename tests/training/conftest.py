import pytest

import pysleep


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Six simulated people at three sites, twelve minutes each."""
    return pysleep.simulate(tmp_path_factory.mktemp("cohort"), people=6, hours=0.2)


@pytest.fixture(scope="session")
def nights(manifest):
    return pysleep.scan(manifest)


@pytest.fixture(autouse=True)
def plot_only_on_request(request, monkeypatch):
    """Drawing the curves takes longer than these runs do."""
    if "with_curves" not in request.fixturenames:
        monkeypatch.setattr("pysleep.api.plot_curves", lambda *arguments: None)


@pytest.fixture
def with_curves():
    pass

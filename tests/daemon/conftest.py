import pytest

from edge_agent.models import kinds
from edge_agent.simulator.greenhouse import simulate


@pytest.fixture(scope="session")
def season():
    """Twelve simulated days of three sensors and the meter, at quarter-hour steps."""
    return simulate(12, step=900).select(["heating_pump", "irrigation_pump", "radiation", "power_kw"])


@pytest.fixture(scope="session")
def model_file(season, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "energy.npz"
    kinds.train(season, kinds.make_recipe(target="power_kw", classifier="kdb", horizons=[0, 60])).save(path)
    return path

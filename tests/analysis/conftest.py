import pytest

from edge_agent.files.writer import write_table
from edge_agent.history.store import History


@pytest.fixture
def saved(tmp_path):
    """Write a table as a tidy file, and return its path."""

    def save(table):
        path = tmp_path / "data.csv"
        with path.open("w", encoding="utf-8", newline="") as stream:
            write_table(table, stream)
        return path

    return save


@pytest.fixture
def site_with(tmp_path):
    """Make a site whose history is a table and whose one model, `load`, has some settings. Return its file."""

    def make(table, model):
        sensors = "".join(f'[sensors.{name}]\nmqtt = {{ topic = "in/{name}" }}\n' for name in table.columns)
        path = tmp_path / "site.toml"
        path.write_text(f'[site]\nname = "a"\n[mqtt]\nurl = "mqtt://127.0.0.1:1"\n{sensors}[models.load]\n{model}\n')
        (tmp_path / "state").mkdir()
        with History(tmp_path / "state") as history:
            history.add(table)
        return path

    return make

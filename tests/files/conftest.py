import pytest

from edge_agent.core.errors import UserError
from edge_agent.files.reader import ReadOptions, read_tables
from tests.files.tables import contents, outcome


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    """Reads texts as the files a.csv, b.csv and so on. Small pieces, with the columns on disk, must give the same."""

    def read_texts(*texts, **options):
        paths = [tmp_path / f"{letter}.csv" for letter in "abcdef"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        in_pieces = outcome(paths, ReadOptions(**options), piece=max(10, paths[0].stat().st_size // 3))
        earlier = len(notes)
        try:
            table = read_tables(paths, ReadOptions(**options), notes.append)
        except UserError as error:
            assert in_pieces == (str(error), notes[earlier:])  # noqa: PT017
            raise
        assert in_pieces == (contents(table), notes[earlier:])
        return table

    return read_texts

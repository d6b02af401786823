import pytest

from edge_agent.files.reader import ReadOptions, read_tables


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    """Reads texts as the files a.csv, b.csv and so on."""

    def read_texts(*texts, **options):
        paths = [tmp_path / f"{letter}.csv" for letter in "abcdef"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_tables(paths, ReadOptions(**options), notes.append)

    return read_texts

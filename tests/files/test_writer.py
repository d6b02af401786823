import csv
import io

import numpy as np

from edge_agent.files.writer import write_columns


def test_numbers_of_every_size_are_spelled_as_python_does_beside_any_text():
    random = np.random.default_rng(0)
    numbers = random.choice([1, -1, np.pi, 0.25, 0, np.nan], 30_000) * 10.0 ** random.integers(-12, 22, 30_000)
    texts = random.choice(["%s", "100%", 'a,"b"', "null", "2.0", "é", ""], len(numbers))
    stream = io.StringIO()

    write_columns(np.arange(len(numbers)) // 3 * 60.0, "UTC", {"x": numbers, "y": texts}, stream, header=False)

    stamps, spelled, written = zip(*csv.reader(io.StringIO(stream.getvalue())), strict=True)
    assert list(spelled) == [repr(each).removesuffix(".0").replace("nan", "") for each in numbers.tolist()]
    assert list(written) == texts.tolist()
    assert stamps[2:4] == ("1970-01-01T00:00:00+00:00", "1970-01-01T00:01:00+00:00")

import numpy as np
import pandas as pd
import pytest

import edge_agent
from edge_agent.table import Table

COLUMNS = {"power_kw": np.arange(100.0) % 7}


@pytest.mark.parametrize(
    ("data", "said"), [(pd.DataFrame(COLUMNS), "DataFrame"), (Table(1.8e9 - 60 * np.arange(100), COLUMNS), "ascend")]
)
def test_data_in_memory_that_cannot_be_used_is_refused(data, said):
    """The message names the cause."""
    with pytest.raises(edge_agent.UserError, match=said):
        edge_agent.train(data, "power_kw")

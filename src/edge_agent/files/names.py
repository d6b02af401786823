"""Column names, which people spell loosely."""

import re
from collections.abc import Iterable
from dataclasses import replace

from edge_agent.table import Table


def loose(name: str) -> str:
    """The name without case, padding or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def match_columns(table: Table, names: Iterable[str]) -> Table:
    """Rename the columns that equal one of `names` apart from case, padding or punctuation."""
    new = {loose(name): name for name in names if name not in table.columns}
    return replace(table, columns={new.get(loose(name), name): values for name, values in table.columns.items()})

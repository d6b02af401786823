"""What the load model is trained for."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from edge_agent.core.times import DAY, HOUR
from edge_agent.learn.recipe import Recipe

SUSTAINED = HOUR
"""The model reports the excess that has lasted this long."""
WITHHOLD_WITHIN = 30 * DAY
"""How far back training counts the time that alerts kept from it."""


class LoadRecipe(Recipe):
    """Its target is the meter."""

    counter: str | None = None
    """The meter's kWh counter, which explains nothing."""
    loads: dict[str, float | None] = Field(default_factory=dict)
    """The sensors that the site file calls loads, with their full levels where known."""

    def is_served_by(self, trained_with: Mapping[str, Any]) -> bool:
        """A new load changes nothing that was learned of the others, and a peak can't wait for the training."""
        return trained_with.get("target") == [*self.target]


RECIPE = LoadRecipe

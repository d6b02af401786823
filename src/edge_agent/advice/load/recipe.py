"""What the load model is trained for."""

from edge_agent.models.recipe import Recipe


class LoadRecipe(Recipe):
    """Its target is the meter."""

    counter: str | None = None
    """The meter's kWh counter, which explains nothing."""


RECIPE = LoadRecipe

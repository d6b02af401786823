"""What the peak model is trained for."""

from edge_agent.advice.settings import TariffSettings
from edge_agent.models.recipe import Recipe


class PeakRecipe(Recipe):
    """Its target is the tariff's meter."""

    tariff: TariffSettings


RECIPE = PeakRecipe

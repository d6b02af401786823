"""Where the billing block in progress ends up."""

import math
from typing import NamedTuple

CLOSING = 1 / 3
"""In this last share of a block, a load that is added counts against the next block too."""


class Projection(NamedTuple):
    """If the present demand goes on. In kW, and NaN where unknown. No limit is an infinite one."""

    limit: float
    next_limit: float
    net: float
    """The meter now, which is negative while the site exports."""
    projected: float
    seconds_left: float
    window: float

    @property
    def present(self) -> float:
        """The import now."""
        return max(self.net, 0)

    @property
    def share_left(self) -> float:
        return self.seconds_left / self.window

    @property
    def is_over(self) -> bool:
        return round(self.projected - self.limit, 4) > 0

    def or_present(self) -> "Projection":
        """After an outage the block's mean is unknown, and the present demand is all there is to go by."""
        return self._replace(projected=self.present) if math.isnan(self.projected) else self

    def to_shed(self, reserve: float = 0) -> float:
        """The cut in import that ends the block `reserve` under its limit. Negative if there is room."""
        return round(self.projected + reserve - self.limit, 4) / self.share_left

    def room(self, reserve: float = 0) -> float:
        """The load that can be added for the rest of this block. It first uses up the export."""
        spare = -self.to_shed(reserve)
        return spare if spare < 0 else spare + self.present - self.net

    @property
    def headroom(self) -> float:
        """The room, but no more to shed than is running, and near the close no more than the next block can take."""
        room = self.room()
        if math.isfinite(room) and self.share_left < CLOSING - 1e-9:
            lasting = self.next_limit if math.isfinite(self.next_limit) else self.limit
            room = min(room, max(lasting - self.net, 0))
        return max(room, -self.present) if self.is_over else room

    @property
    def is_lost(self) -> bool:
        """Whether the block passes its limit even with everything off."""
        return self.is_over and self.to_shed() > self.present

    @property
    def seconds_to_loss(self) -> float:
        if not self.is_over:
            return math.inf
        return 0 if self.is_lost else self.seconds_left * (1 - self.to_shed() / self.present)

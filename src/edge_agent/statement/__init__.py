"""A month's kWh, cost, peak, alerts and gaps as plain data, and as one printable page."""

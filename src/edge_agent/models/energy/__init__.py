"""Which interval the electric demand is in, and will be in."""

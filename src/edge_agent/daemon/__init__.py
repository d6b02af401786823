"""The running daemon: `service` waits for each tick, `agent` does it, and `learner` retrains beside it."""

"""The state folder: history, the outbox, and the thread that writes them."""

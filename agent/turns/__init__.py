"""Answering a message: a `worker` claims the turn, the `loop` runs it, and `answers` ends it."""

"""A reply's way out: `replies` posts it to the `outbox`, which the `sender` works through."""

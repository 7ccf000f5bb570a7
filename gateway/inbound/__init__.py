"""A message's way in: `inbox` stores it, `routing` admits it, `intake` makes it a turn."""

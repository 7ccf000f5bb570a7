"""A scope's files, and the commands that go on running among them."""

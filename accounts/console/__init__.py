"""What every page of the console shares. Pages show and parse; actions decide and change."""

from accounts.console.fields import (
    FOLDED,
    names_field,
    secret_field,
    secret_input,
    switch,
    toolsets_field,
)
from accounts.console.lists import IndexedValues, badge
from accounts.console.page import Button, Page, actor

__all__ = [
    "FOLDED",
    "Button",
    "IndexedValues",
    "Page",
    "actor",
    "badge",
    "names_field",
    "secret_field",
    "secret_input",
    "switch",
    "toolsets_field",
]

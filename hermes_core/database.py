from typing import Any

from django.db import InterfaceError, OperationalError, connection
from django.utils.translation import gettext as _

# Nobody's fault, and never a reason to give a message up: the work is tried again later.
DATABASE_DOWN = (InterfaceError, OperationalError)


def allow_pauses(database: Any = connection) -> None:
    """Call before slow work inside a transaction, or PostgreSQL takes this process for frozen."""
    if database.vendor == "postgresql" and database.in_atomic_block and not database.needs_rollback:
        with database.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")


def why_down(error: BaseException) -> str:
    """For anyone to read. The error's own text may name hosts and users."""
    cause = error.__cause__
    if getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL" or (
        getattr(cause, "sqlstate", "") == "53100"
    ):
        return _("The database's disk is full. Try again once it has room.")
    return _("The database is away. Try again.")

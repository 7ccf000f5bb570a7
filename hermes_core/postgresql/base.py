"""A process that freezes inside a transaction would keep its locks, and others from its work.

So the server ends a transaction that has been silent for `IDLE_SECONDS`. To that process, if it
ever wakes, it is an outage like any other.
"""

from functools import cached_property
from typing import Any, Self

import psycopg
from django.db import OperationalError
from django.db.backends.postgresql import base, schema
from django.db.utils import DatabaseErrorWrapper

from hermes_core.database import allow_pauses


class _Errors(DatabaseErrorWrapper):
    wrapper: base.DatabaseWrapper

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if isinstance(error, psycopg.errors.IdleInTransactionSessionTimeout):
            self.wrapper.errors_occurred = True
            raise OperationalError(*error.args) from error
        super().__exit__(kind, error, traceback)


class _SchemaEditor(schema.DatabaseSchemaEditor):
    def __enter__(self) -> Self:
        super().__enter__()
        allow_pauses(self.connection)
        return self


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = _SchemaEditor

    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Errors(self)

    def _configure_connection(self, connection: Any) -> bool:
        super()._configure_connection(connection)  # type: ignore[misc]
        # Not among the connection's `options`, which DATABASE_URL may set, and poolers refuse.
        milliseconds = int(self.settings_dict.get("IDLE_SECONDS", 0) * 1000)
        connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
        return True

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """After the server restarts, every pooled connection is dead.

        The pool's own check finds them one by one, and sleeps ever longer in between, so that
        requests time out while the server is well. Here, the first has all the others checked.
        """
        connection = super().get_new_connection(conn_params)
        if pool := self.pool:
            try:
                pool.check_connection(connection)
            except psycopg.Error:
                pool.putconn(connection)
                pool.check()
                return super().get_new_connection(conn_params)
        return connection

import logging
from typing import Any

from django.db import OperationalError, connection
from django_celery_beat.models import PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler

from hermes_core.database import DATABASE_DOWN
from hermes_site.running import pulse

logger = logging.getLogger(__name__)


class Scheduler(DatabaseScheduler):
    """For `celery beat`, which would end if the database were away at the wrong moment."""

    def setup_schedule(self) -> None:
        """A task that a later release has renamed would otherwise be rung for ever."""
        PeriodicTask.objects.exclude(name__in=list(self.app.conf.beat_schedule)).delete()
        super().setup_schedule()
        # The library only logs an entry that it could not store, and runs on without it.
        if missing := self.app.conf.beat_schedule.keys() - self.schedule.keys():
            raise OperationalError(f"beat could not store {', '.join(sorted(missing))}.")

    def tick(self, *args: Any, **kwargs: Any) -> float:
        pulse.touch()
        try:
            return float(super().tick(*args, **kwargs))
        except DATABASE_DOWN as error:
            logger.warning("beat: the database is away: %s", error)
            connection.close()
            return 1

    def schedule_changed(self) -> bool:
        """The schedule is in the code. Asking would hold ticks up while the database is away."""
        return False

"""What earlier imports brought. It outlasts the things themselves, so what was deleted stays so.

A name does not hold the source's path: a copy of a home is the same home.
"""

from hashlib import sha256

from django.db.models import QuerySet

from hermes_core.models import Imported
from hermes_core.prepared import prepared


def _digest(name: tuple[str, ...]) -> str:
    return sha256(ascii(name).encode()).hexdigest()


def lock() -> None:
    """Until the transaction ends, so that two imports at once do not both bring everything."""
    Imported.objects.select_for_update().get_or_create(digest=_digest(()))


@prepared
def _stored(digest: str) -> QuerySet[Imported]:
    return Imported.objects.filter(pk=digest)


def find(*name: str) -> Imported:
    """Unsaved, if it has not been brought."""
    return next(iter(_stored(_digest(name))), None) or Imported(_digest(name))


def is_new(*name: str) -> bool:
    """True only once, unless the transaction is rolled back."""
    if _stored(digest := _digest(name)):
        return False
    Imported.objects.create(digest=digest)
    return True

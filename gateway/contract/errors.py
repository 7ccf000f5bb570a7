"""What is known of a call that did not succeed. The gateway decides what follows."""


class PlatformError(Exception):
    """Its text is shown to admins, so it holds no secret."""


class NotSent(PlatformError):
    """The platform certainly did nothing. The call can be made again, after `wait` if given."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class BadCredentials(NotSent):
    """Only an admin can mend this. Replies are kept until then."""


class Rejected(PlatformError):
    """The platform will never take this call."""


class BadMarkup(Rejected):
    """The gateway sends the text again, plain."""


class Moved(NotSent):
    def __init__(self, message: str, new_id: str) -> None:
        super().__init__(message)
        self.new_id = new_id


class OutcomeUnknown(PlatformError):
    """The request left, and no answer came."""


class WindowClosed(PlatformError):
    """The platform takes nothing more for this chat until the person writes again."""


class Unreadable(ValueError):
    """The event is set aside, where an admin sees why."""


# What comes of reading data that is not in the expected shape.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

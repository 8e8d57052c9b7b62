"""What can go wrong with a call, and how to say it."""

from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from hpc_warden.text import quoted


class Unreadable(Exception):
    """A reply arrived, and cannot be used."""


class OutOfTime(Unreadable):
    def __init__(self) -> None:
        super().__init__("the pass had used its time")


class Rejected(Exception):
    """A service took only part of a write."""


class CredentialsExpired(Exception):
    def __init__(self) -> None:
        super().__init__("the AWS credentials have expired")


class RoleUnavailable(Exception):
    def __init__(self, arn: str, error: ClientError) -> None:
        super().__init__(f"cannot assume {arn}: {code_of(error)}")
        self.denied = is_denial(error)


AWS_ERRORS = (
    ClientError,
    BotoCoreError,
    ResponseParserError,
    RoleUnavailable,
    CredentialsExpired,
    Unreadable,
    Rejected,
)
# What a file, a log record or a text of an unexpected shape raises.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)
READ_ERRORS = (*AWS_ERRORS, *MISSHAPEN)


def code_of(error: BaseException) -> str:
    return str(error.response.get("Error", {}).get("Code", "")) if isinstance(error, ClientError) else ""


def is_denial(error: BaseException) -> bool:
    return code_of(error) in ("AccessDenied", "AccessDeniedException")


def explain(error: BaseException) -> str:
    if isinstance(error, ResponseParserError):
        # Its text quotes the reply, which may hold user data.
        return "the reply was not understood (malformed XML)"
    if isinstance(error, ClientError):
        message = quoted(error.response.get("Error", {}).get("Message") or "", 400)
        return ": ".join(filter(None, (error.operation_name, code_of(error), message)))
    if isinstance(error, MISSHAPEN) and not isinstance(error, AWS_ERRORS):
        # Only a KeyError's text is sure not to quote the reply.
        fault = f"no {error}" if isinstance(error, KeyError) else type(error).__name__
        return f"the reply was not understood ({fault})"
    return quoted(str(error), 400)


def surely_refused(error: BaseException) -> bool:
    """After a timeout or a server error a write may have happened, and so it may if an earlier attempt had one."""
    if not isinstance(error, ClientError):
        return isinstance(error, RoleUnavailable)
    metadata = error.response.get("ResponseMetadata", {})
    return metadata.get("HTTPStatusCode", 400) < 500 and not metadata.get("RetryAttempts")

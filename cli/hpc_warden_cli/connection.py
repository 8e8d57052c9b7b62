"""The caller's own credentials."""

import os

from botocore.exceptions import InvalidRegionError, NoCredentialsError, ProfileNotFound

from hpc_warden.aws.access import Access, Role, new_session
from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden.aws.operations import Operation, Pascal
from hpc_warden_cli.errors import watch_for_expiry
from hpc_warden_cli.options import UNREAD, Options, Stop


class _Identity(Pascal):
    account: str
    arn: str


_GET_IDENTITY = Operation("sts", "GetCallerIdentity", _Identity)


class SignedIn(Access):
    caller: str
    """Their ARN, as STS gives it."""
    profile: str | None
    usual_region: str | None


def usual_region(options: Options) -> str | None:
    """The one that the environment or the profile names."""
    try:
        return os.environ.get("AWS_REGION") or new_session(options.profile).region_name
    except ProfileNotFound as error:
        raise Stop(explain(error)) from None


def connect(options: Options, fallback_region: str | None = None) -> SignedIn:
    """In the caller's own account it uses their credentials as they are, and elsewhere one role for everything."""
    usual = usual_region(options)
    region = options.region or usual or fallback_region
    if not region:
        raise Stop("no AWS region: pass --region, set AWS_REGION, or list regions in the policy")
    try:
        session = new_session(options.profile)
        watch_for_expiry(session)
        identity = Access(session, "", region, "").own.call(_GET_IDENTITY)
    except (ProfileNotFound, InvalidRegionError) as error:
        raise Stop(explain(error)) from None
    except NoCredentialsError:
        raise Stop("no AWS credentials: pass --profile, set AWS_PROFILE, or run `aws configure`", UNREAD) from None
    except AWS_ERRORS as error:
        raise Stop(f"cannot sign in to AWS: {explain(error)}", UNREAD) from None

    def role_name(account: str, _role: Role) -> str | None:
        return None if account == identity.account else options.role or "hpc-warden-read"

    access = SignedIn(session, identity.account, region, identity.arn.split(":")[1], role_name)
    access.caller, access.profile, access.usual_region = identity.arn, options.profile, usual
    return access

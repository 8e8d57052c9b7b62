"""Sessions, as the role that is meant to make each call."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import boto3
import botocore.session
import msgspec
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError
from botocore.loaders import JSONFileLoader
from botocore.utils import parse_timestamp

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.clients import Clients
from hpc_warden.aws.ec2_wire import Parsers, encode_body
from hpc_warden.aws.errors import RoleUnavailable, code_of, is_denial
from hpc_warden.aws.operations import Operation, Pascal
from hpc_warden.model.changes import Duty

Role = Duty | Literal["read"]

_RENEW_SECONDS = 300
_REGION_IS_OFF = "RegionDisabledException", "InvalidClientTokenId"
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]+)?Z")


class _Keys(Pascal):
    access_key_id: str
    secret_access_key: str
    session_token: str
    expiration: datetime

    def __repr__(self) -> str:
        return "<credentials>"


class _Assumed(Pascal):
    credentials: _Keys


_ASSUME_ROLE = Operation("sts", "AssumeRole", _Assumed)


class _RoleSession(msgspec.Struct, frozen=True):
    credentials: Credentials
    began_at: float
    ends_at: float


class _Models(JSONFileLoader):
    """Reads the layer's uncompressed models. botocore's reader takes a twentieth of a cold start over them."""

    def load_file(self, file_path: str) -> Any:
        plain = Path(f"{file_path}.json")
        return msgspec.json.decode(plain.read_bytes()) if plain.is_file() else super().load_file(file_path)


def new_session(profile: str | None = None) -> boto3.Session:
    core = botocore.session.Session()
    core.register_component("response_parser_factory", Parsers(timestamp_parser=_timestamp))
    core.register("before-call.ec2", encode_body)
    core.get_component("data_loader").file_loader = _Models()
    return boto3.Session(botocore_session=core, profile_name=profile)


def _timestamp(value: Any) -> datetime:
    """botocore's own parser guesses at the format, which is a fifth of the time that reading an instance takes."""
    return datetime.fromisoformat(value) if _ISO_TIME.fullmatch(str(value)) else parse_timestamp(value)


class Access:
    """Hands out `Aws` for the caller's own credentials or for a role, and keeps sessions between uses.

    `role_name` says which role does a job in an account, or None for the caller's own credentials.
    """

    def __init__(
        self,
        session: boto3.Session,
        account: str,
        region: str,
        partition: str,
        role_name: Callable[[str, Role], str | None] = lambda _account, _role: None,
    ) -> None:
        self.account, self.region, self.partition = account, region, partition
        self._clients, self._role_name = Clients(session), role_name
        self._sessions: dict[str, _RoleSession] = {}

    @property
    def own(self) -> Aws:
        return self._with(self.account, self.region, lambda: None)

    def in_region(self, region: str) -> Self:
        """The same credentials and clients, at home in another region."""
        moved = copy(self)
        moved.region = region
        return moved

    def acting(self, role: Role, account: str, region: str, watched: Sequence[str] = ()) -> Aws:
        """Assumes the role now, so that a caller learns that it cannot before it has started anything.

        For a whole account the region is empty, and `watched` has those that it is expected to have enabled.
        """
        arn = self._arn(role, account)
        # STS refuses in a region that either account has not enabled, and its answer is good in all of them.
        theirs = () if account == self.account else (region,) if region else watched
        credentials = partial(self._credentials, arn, tuple(dict.fromkeys([*theirs, self.region])))
        credentials()
        return self._with(account, region or self.region, credentials)

    def drop_old_session(self, role: Role, account: str) -> None:
        """After a failed read. If the role was deleted and made again, only a new session will work."""
        arn = self._arn(role, account)
        if (session := self._sessions.get(arn)) and time.time() - session.began_at > _RENEW_SECONDS:
            self._sessions.pop(arn, None)

    def _arn(self, role: Role, account: str) -> str:
        name = self._role_name(account, role)
        return f"arn:{self.partition}:iam::{account}:role/{name}" if name else ""

    def _with(self, account: str, region: str, credentials: Callable[[], Credentials | None]) -> Aws:
        def lend(service: str, deadline: float) -> AbstractContextManager[Any]:
            return self._clients.lend(service, region, credentials(), deadline)

        return Aws(account, region, self.partition, lend)

    def _credentials(self, arn: str, regions: Sequence[str]) -> Credentials | None:
        if not arn:
            return None
        session = self._sessions.get(arn)
        if session is None or session.ends_at - time.time() < _RENEW_SECONDS:
            keys = self._assume(arn, regions)
            credentials = Credentials(keys.access_key_id, keys.secret_access_key, keys.session_token)
            session = self._sessions[arn] = _RoleSession(credentials, time.time(), keys.expiration.timestamp())
        return session.credentials

    def _assume(self, arn: str, regions: Sequence[str]) -> _Keys:
        errors: list[ClientError | BotoCoreError] = []
        for region in regions:
            try:
                sts = self.in_region(region).own
                return sts.call(_ASSUME_ROLE, RoleArn=arn, RoleSessionName="hpc-warden").credentials
            except (ClientError, BotoCoreError) as error:
                errors.append(error)
        # A denial is taken as final, so it counts only if no region failed in a way that may pass.
        telling = min(errors, key=lambda error: (code_of(error) in _REGION_IS_OFF, is_denial(error)))
        if isinstance(telling, ClientError):
            raise RoleUnavailable(arn, telling) from telling
        raise telling

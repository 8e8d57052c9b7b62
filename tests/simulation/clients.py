"""The seam: what botocore's session hands to `Aws`. It validates, pages and retries as a client does, without HTTP."""

import copy
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace

import botocore.session
from botocore import xform_name
from botocore.exceptions import ClientError, ReadTimeoutError
from botocore.paginate import Paginator
from botocore.validate import validate_parameters

import hpc_warden_standin as standin
from hpc_warden_standin.services.base import Refusal

NAME = "hpc-warden"
OWN_SERVICES = ("dynamodb", "sqs", "sns", "events", "lambda")
THROTTLED = "ThrottlingException"
_MODELS = botocore.session.Session()
_model = cache(_MODELS.get_service_model)


@dataclass
class Attempt(standin.Call):
    model: object = None
    retries: int = 0
    # The fault that an earlier attempt of the same call met, if it lasts.
    spell: str = ""
    reply_lost: bool = False

    @property
    def changes_estate(self):
        """A write to anything but the stack's own table, queue, topics, bus and functions."""
        if self.service == "dynamodb" and not self.role:
            return self.is_write and self.params.get("TableName", NAME) != NAME
        return self.is_write and bool(self.role or self.service not in OWN_SERVICES)


@cache
def _operations(service):
    model = _model(service)
    return {xform_name(name): model.operation_model(name) for name in model.operation_names}


@cache
def _paging(service, operation):
    return _MODELS.get_paginator_model(service).get_paginator(operation)


@cache
def parser(shape):
    """Copies a reply as the wire would: without nulls, and without members that the model lacks."""
    if shape is None:
        return lambda _: {}
    if shape.type_name == "structure":
        members = cache(lambda name: name in shape.members and parser(shape.members[name]))
        return lambda value: {n: parse(v) for n, v in value.items() if v is not None and (parse := members(n))}
    if shape.type_name == "list":
        return lambda value: list(map(parser(shape.member), value))
    if shape.type_name == "map":
        return lambda value: dict(zip(value, map(parser(shape.value), value.values()), strict=True))
    return lambda value: value


class Client:
    """The access key of an assumed role is its ARN."""

    def __init__(self, send, account, region, service, *, has_bad_keys=False, attempts=1, wait=None):
        self._send, self._account, self._region, self._service = send, account, region, service
        self._has_bad_keys, self._attempts, self._wait = has_bad_keys, attempts, wait
        self._before_sign = lambda request: None
        self.meta = SimpleNamespace(events=SimpleNamespace(register=self._register), service_model=_model(service))

    def _register(self, event, handler):
        assert event == "before-sign"
        self._before_sign = handler

    def _signed_as(self):
        """The account and the role."""
        request = SimpleNamespace(context={})
        self._before_sign(request=request)
        if credentials := request.context.get("signing", {}).get("request_credentials"):
            return credentials.access_key.split(":")[4], credentials.access_key.rpartition("/")[2]
        assert not self._has_bad_keys
        return self._account, None

    def close(self):
        pass

    def __getattr__(self, name):
        return partial(self._call, _operations(self._service)[name])

    def get_paginator(self, name):
        model = _operations(self._service)[name]
        return Paginator(getattr(self, name), _paging(self._service, model.name), model)

    def _call(self, model, /, **params):
        validate_parameters(params, model.input_shape)
        spell = ""
        for retries in range(self._attempts):
            account, role = self._signed_as()
            attempt = Attempt(
                account, self._region, self._service, model.name, params, role, None, model, retries, spell
            )
            if attempt.is_write:
                # Services keep parts of a request.
                attempt.params = copy.deepcopy(params)
            try:
                return self._send(attempt)
            except Refusal as refusal:
                metadata = {"HTTPStatusCode": refusal.status, "RetryAttempts": retries}
                reply = {"Error": {"Code": refusal.code, "Message": refusal.message}, "ResponseMetadata": metadata}
                error = ClientError(reply, model.name)
                if refusal.code != THROTTLED and refusal.status < 500:
                    break
            except ReadTimeoutError as timeout:
                error = timeout
            spell = attempt.spell
            self._wait(2**retries / 4)
        raise error


class Session:
    def __init__(self, cloud):
        self._cloud = cloud
        # No credentials expire here, so nothing is emitted.
        self.events = SimpleNamespace(register=lambda _event, _handler: None)

    def client(self, service, region, *, config, aws_access_key_id=None, **_):
        options = {"has_bad_keys": bool(aws_access_key_id), "attempts": config.retries["total_max_attempts"]}
        return Client(self._cloud.send, standin.ACCOUNT, region, service, wait=self._cloud.wait, **options)

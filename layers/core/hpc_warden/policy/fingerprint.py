"""A digest of what a policy says."""

import msgspec
from msgspec import Struct, structs

from hpc_warden.policy.types import Policy
from hpc_warden.text import digest


def fingerprint(policy: Policy) -> str:
    """Keys at their defaults are left out, so that a release which adds a key changes no digest."""
    return digest(msgspec.json.encode(_without_defaults(policy)).decode())


def _without_defaults(value: object) -> object:
    if isinstance(value, Struct):
        given = {
            field.encode_name: getattr(value, field.name) for field in structs.fields(value) if _is_set(value, field)
        }
        return _without_defaults(dict(sorted(given.items())))
    if isinstance(value, dict):
        return {key: _without_defaults(each) for key, each in value.items()}
    return list(map(_without_defaults, value)) if isinstance(value, list | tuple) else value


def _is_set(value: Struct, field: structs.FieldInfo) -> bool:
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return bool(getattr(value, field.name) != default)

"""Whether a topic's or a key's policy admits one of the stack's roles. What it cannot judge, it does not guess."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

Answer = Literal["allowed", "not allowed", "denied", "unknown"]
Context = Mapping[str, tuple[str | None, ...]]
"""By condition key, in lower case: each value that AWS may give it, with None for none."""

_OPERATOR = re.compile(r"(?:(?:String|Arn)(Not)?(?:Equals|Like)|Bool)(?:IfExists)?")


class Request(Struct, frozen=True):
    role: str
    """Its ARN."""
    action: str
    resource: str
    context: Context = {}

    @property
    def account(self) -> str:
        return self.role.split(":")[4]

    @property
    def keys(self) -> Context:
        return {
            "aws:securetransport": ("true",),
            "aws:principalarn": (self.role,),
            "aws:principalaccount": (self.account,),
            "aws:principalisawsservice": ("false",),
            "aws:sourcearn": (None,),
            # These are meant for a service's calls, but SNS's default policy uses them for the account's own.
            "aws:sourceaccount": (None, self.account),
            "aws:sourceowner": (None, self.account),
            **self.context,
        }


def several(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def statements_in(policy: str) -> list[dict[str, Any]]:
    return several(json.loads(policy or "{}").get("Statement", []))


def aws_principals(principal: Any) -> list[Any]:
    """The accounts and roles that a statement's Principal or NotPrincipal names, or `*`."""
    return several(principal.get("AWS", []) if isinstance(principal, dict) else principal)


def is_like(text: str, pattern: str) -> bool:
    """IAM's wildcards, among which a bracket is only a bracket."""
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), text))


def judge(policy: str, request: Request, *, needs_allow: bool) -> Answer:
    statements = statements_in(policy)
    denies = {_applies(each, request) for each in statements if each["Effect"] == "Deny"}
    allows = {_applies(each, request) for each in statements if each["Effect"] == "Allow"}
    if True in denies:
        return "denied"
    if needs_allow and True not in allows:
        return "unknown" if None in allows else "not allowed"
    return "unknown" if None in denies else "allowed"


def _applies(statement: dict[str, Any], request: Request) -> bool | None:
    conditions = (
        _holds(operator, request.keys.get(key.lower()), several(wanted))
        for operator, tests in statement.get("Condition", {}).items()
        for key, wanted in tests.items()
    )
    action, resource = _covers(statement, "Action", request.action), _covers(statement, "Resource", request.resource)
    return _all([action, resource, _names(statement, request), *conditions])


def _all(answers: Iterable[bool | None]) -> bool | None:
    """None stands for unknown, which only a False outweighs."""
    found = set(answers)
    if False in found:
        return False
    return None if None in found else True


def _covers(statement: dict[str, Any], element: str, value: str) -> bool:
    is_negated = f"Not{element}" in statement
    patterns = several(statement.get(f"Not{element}" if is_negated else element, "*"))
    if element == "Action":
        value, patterns = value.lower(), [pattern.lower() for pattern in patterns]
    return any(is_like(value, pattern) for pattern in patterns) != is_negated


def _names(statement: dict[str, Any], request: Request) -> bool | None:
    named = aws_principals(statement.get("Principal") or statement["NotPrincipal"])
    root = f"{request.role.rpartition(':')[0]}:root"
    is_named = not {"*", request.account, root, request.role}.isdisjoint(named)
    if "NotPrincipal" in statement:
        # To be spared, a role may have to be named along with its account and its session.
        return None if is_named else True
    return is_named


def _holds(operator: str, possible: tuple[str | None, ...] | None, wanted: list[Any]) -> bool | None:
    parts = _OPERATOR.fullmatch(operator)
    patterns = [json.dumps(each) if isinstance(each, bool) else str(each) for each in wanted]
    if possible is None or parts is None or any("${" in pattern for pattern in patterns):
        return None
    is_negated, may_be_absent = bool(parts[1]), operator.endswith("IfExists")
    has_wildcards = "Like" in operator or operator.startswith("Arn")

    def holds_for(value: str | None) -> bool:
        if value is None:
            return is_negated or may_be_absent
        return any(is_like(value, each) if has_wildcards else value == each for each in patterns) != is_negated

    answers = set(map(holds_for, possible))
    return answers.pop() if len(answers) == 1 else None

"""How a site declares a rule, and what the rule yields."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hpc_warden.model.findings import SEVERITIES, SITE, Rule, Severity
from hpc_warden.site.views import Cluster, Group, Node, Queue

_NAME = r"[a-z0-9][a-z0-9_-]{0,59}"
# `site.error` is the finding about a rule that fails.
_RESERVED = "error"


@dataclass(frozen=True)
class Problem:
    """What is wrong with one resource, and what a person can do about it."""

    resource: Cluster | Queue | Group | Node
    summary: str
    remedy: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.resource, Cluster | Queue | Group | Node):
            raise TypeError("a Problem's first argument is the cluster, or one of its queues, groups or nodes")
        if not (isinstance(self.summary, str) and self.summary.strip() and isinstance(self.remedy, str)):
            raise TypeError("a Problem needs a summary, and that and its remedy must be text")


Function = Callable[[Cluster], Iterable[Problem] | None]

declared: list[tuple[Rule, Function]] = []
"""Each use of `rule` adds to it."""


def rule(
    name: str, *, severity: Severity = "warning", why: str = "", urgent: bool = False
) -> Callable[[Function], Function]:
    """Makes a function the rule `site.NAME`. Without `why`, its docstring says why the rule matters."""
    if not isinstance(name, str):
        raise TypeError('a rule needs a name, as in @rule("gpu-limit")')
    name = name.removeprefix(SITE)
    if not re.fullmatch(_NAME, name) or name == _RESERVED:
        raise ValueError(f"{name!r} cannot name a rule: use up to 60 of a-z, 0-9, - and _, and not {_RESERVED!r}")
    if severity not in SEVERITIES:
        raise ValueError(f"severity must be one of {', '.join(SEVERITIES)}, not {severity!r}")

    def declare(function: Function) -> Function:
        reason = " ".join((why or inspect.getdoc(function) or "It is one of this site's own rules.").split())
        declared.append((Rule(SITE + name, severity, reason, reason, urgent=bool(urgent)), function))
        return function

    return declare

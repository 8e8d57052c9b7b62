"""Adds a site's own rules to a plan. They come after the guards, so nothing that they say reaches a change."""

from hpc_warden.engine.plan import Plan
from hpc_warden.model.findings import SITE
from hpc_warden.model.snapshot import WHOLE_ACCOUNT, WHOLE_CLUSTER
from hpc_warden.model.verdicts import Healthy
from hpc_warden.rules import site
from hpc_warden.site.folder import rule_files
from hpc_warden.site.runner import SiteRules
from hpc_warden.store.records import Past


def judge(rules: SiteRules, plan: Plan, past: Past) -> None:
    snapshot, situation = plan.snapshot, plan.situation
    if snapshot.target.is_account:
        return
    if not plan.evidence.can_be_judged or snapshot.unread.keys() & {WHOLE_ACCOUNT, WHOLE_CLUSTER}:
        _keep_open(plan, past)
        return
    parts = site.parts_of(snapshot, plan.evidence.now)
    replies, broken = rules.judge(parts)
    for rule, reply in replies.items():
        plan.take(rule.id, site.verdicts(situation, rule, reply, parts))
    if broken:
        _keep_open(plan, past)
    tried = [*(rule.id for rule in replies), *(file.name for file in rule_files(rules.folder)), *broken]
    cut_short = [rule.id for rule, reply in replies.items() if reply.depends_on]
    plan.take(site.ERROR.id, site.failures(situation, replies, broken))
    plan.take(site.ERROR.id, [Healthy(snapshot.target.name, terms=tried, doubts=cut_short)])


def _keep_open(plan: Plan, past: Past) -> None:
    """A check that is not in the plan counts as removed, and its findings close."""
    for record in past.findings.values():
        if record.finding.check.startswith(SITE):
            plan.take(record.finding.check, ())

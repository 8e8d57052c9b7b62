"""What the guides share where each group has a version of its own."""

from collections.abc import Sequence

from msgspec import Struct

from hpc_warden.aws.errors import READ_ERRORS, explain
from hpc_warden.aws.images import images
from hpc_warden.model.facts import GROUPS, IMAGE_USES, IMAGES
from hpc_warden.model.findings import Finding
from hpc_warden.model.resources import ImageUse, Needs
from hpc_warden.rules import lags
from hpc_warden.rules.checks import Context
from hpc_warden.rules.commands import command
from hpc_warden.rules.images import unfit_among
from hpc_warden.rules.lags import KubernetesLag, Lag
from hpc_warden.rules.versions import UNVERIFIED
from hpc_warden_cli.upgrade.guide import Guide, Request, Step


class GuideBuilder(Struct):
    """Steps are added in order, and the first that is not done decides what to do now."""

    steps: list[Step] = []
    blockers: list[str] = []
    confirm: list[str] = []
    warnings: list[str] = []
    unread: list[str] = []
    command: str = ""

    @property
    def is_decided(self) -> bool:
        return any(step.state != "done" for step in self.steps)

    def done(self, title: str) -> None:
        self.steps.append(Step("done", title))

    def wait(self, title: str, text: str = "") -> None:
        self.steps.append(Step("later" if self.is_decided else "waiting", title, text))

    def do(self, title: str, text: str, run: str = "", confirm: Sequence[str] = ()) -> None:
        """`run` is a command in backticks, or empty for work by hand."""
        if self.is_decided:
            self.steps.append(Step("later", title, text))
        elif self.blockers or self.unread:
            self.steps.append(Step("blocked", title, text))
        else:
            self.steps.append(Step("now", title, text))
            self.command = run.strip("`")
            self.confirm += confirm

    def guide(self, version: str, target: str, summary: str, others: Sequence[Finding]) -> Guide:
        """`others` are the findings about versions that the steps do not end."""
        is_open = any(each.rule == UNVERIFIED.id or each.severity != "info" for each in others)
        return Guide(
            version=version,
            target=target,
            summary=summary or _nothing_to_do(is_open or bool(self.unread)),
            steps=self.steps,
            blockers=self.blockers,
            confirm=self.confirm,
            warnings=[*self.warnings, *(f"{each.summary} {each.remedy}" for each in others)],
            command=self.command,
            unread=self.unread,
            is_done=not (self.is_decided or is_open or self.unread),
        )


def _nothing_to_do(is_open: bool) -> str:
    return "No upgrade is known to be due, but not all is known to be current." if is_open else "It is current."


def unread(context: Context, *sections: str) -> list[str]:
    """What could not be read, among the facts that versions are judged by and these further sections."""
    needed = {*sections, *(fact.section for fact in lags.FACTS)}
    return [f"{section}: {reason}" for section, reason in context.unread.items() if section in needed]


def why(lag: Lag) -> str:
    exempt = {f"The policy exempts it: {each.exempt}." for each in lag.findings if each.exempt}
    return " ".join([*dict.fromkeys(each.summary for each in lag.findings), *sorted(exempt)])


def upgrade_kubernetes(builder: GuideBuilder, context: Context, lag: KubernetesLag, nodes: str) -> None:
    """`nodes` says how the nodes follow the control plane."""
    name, version = lag.kubernetes.cluster, lag.kubernetes.next_version
    if not version:
        builder.warnings.append(f"{why(lag)} {lag.findings[0].remedy}")
        return
    target = context.target
    insights = command(target, "aws eks list-insights", cluster_name=name)
    builder.do(
        f"Upgrade EKS cluster {name} to Kubernetes {version}",
        f"{why(lag)} EKS goes one minor version at a time. It affects every workload there: any that uses a removed "
        f"Kubernetes API breaks. Then update the add-ons and, when they are idle, the nodes: {nodes} That ends their "
        "running jobs and erases their root volumes.",
        command(target, "aws eks update-cluster-version", name=name, kubernetes_version=version),
        [
            f"All that {insights} reports is corrected.",
            f"No template or Terraform manages {name}. If one does, make the change there.",
        ],
    )


def vet(builder: GuideBuilder, request: Request, name: str, approved: str, *, may_be_hidden: bool = False) -> None:
    """Blocks the guide if the approved AMI is known not to suit that group. A pass reads only those in use."""
    context = request.context
    try:
        known = context.peek(IMAGES) | images(request.aws, [approved])
    except READ_ERRORS as error:
        builder.unread.append(f"{approved}: {explain(error)}")
        return
    if may_be_hidden and approved not in known:
        return
    types = next((group.instance_types for group in context.peek(GROUPS) if group.name == name), ())
    uses = [use for use in context.peek(IMAGE_USES) if use.resource == name]
    uses = uses or [ImageUse(name, "", needs=Needs(instance_types=types))]
    reasons = dict.fromkeys(unfit_among(known, "", use, approved) for use in uses)
    builder.blockers += [f"Approve another AMI under `images` in the policy: {reason}." for reason in reasons if reason]

"""A cluster's version, which cannot change, and its cookbook."""

from hpc_warden import releases
from hpc_warden.model.facts import IMAGES, RELEASE
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.model.resources import Image, ImageUse
from hpc_warden.model.verdicts import Healthy, Superseded
from hpc_warden.platforms.parallelcluster.advice import MOVING_OUT, move_to_a_new_cluster
from hpc_warden.platforms.parallelcluster.facts import CONFIG, parsed_version
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import command
from hpc_warden.rules.images import rest_of_the_resources, uses_by_resource
from hpc_warden.rules.versions import END_OF_LIFE, UNVERIFIED, end_of_life, ends_soon
from hpc_warden.text import listed

VERSION = Rule(
    "versions.parallelcluster",
    "warning",
    "The cluster's ParallelCluster version is not one that the policy allows.",
    "It lacks later fixes: every release before 3.16.1 ships a Slurm with known vulnerabilities.",
)
COOKBOOK = Rule(
    "versions.cookbook",
    "warning",
    "An AMI in the cluster's config, or its `DevSettings`, brings another cookbook than the cluster's.",
    "A node whose AMI has another cookbook aborts at boot, and a replaced cookbook is code that nobody approved.",
)


def _version_text(context: Context) -> str:
    release = context.need(RELEASE)
    return release.version if release else ""


@check("parallelcluster.version", VERSION)
def version(context: Context) -> Verdicts:
    text, policy, name = _version_text(context), context.declared.versions.parallelcluster, context.target.name
    running, goal = releases.parse(text), releases.wanted(policy)
    if running is None or goal is None:
        return
    if not releases.satisfies(running, policy):
        summary = (
            f"Cluster {name} runs ParallelCluster and cookbook {text}; the policy wants {releases.demand(policy)}."
        )
        yield context.finding(VERSION, name, summary, move_to_a_new_cluster(context))
    yield Healthy(name)


@check("parallelcluster.system", END_OF_LIFE, UNVERIFIED)
def operating_system(context: Context) -> Verdicts:
    name, table = context.target.name, releases.table()
    for configured in context.need(CONFIG).systems:
        system = table.systems.get(configured)
        if system is None:
            summary = f"The end of support of {configured}, which {name} runs, is not in the table of {table.as_of}."
            yield context.finding(UNVERIFIED, name, summary, "Look it up with its vendor.", key="image-os")
            yield Superseded(name)
            return
        if ends_soon(context, system.ends):
            remedy = _change_system(context)
            yield end_of_life(context, name, f"{system.name}, which {name} runs,", system.ends, remedy, key="image-os")
        yield Healthy(name)


def _change_system(context: Context) -> str:
    release, goal = context.peek(RELEASE), releases.wanted(context.declared.versions.parallelcluster)
    running = parsed_version(release)
    # There is a guide only to a later release.
    way = move_to_a_new_cluster(context) if running and goal and running < goal else MOVING_OUT
    return f"Image/Os cannot change: build a new cluster on another, and review its scripts. {way}"


@check("parallelcluster.cookbook", COOKBOOK, UNVERIFIED)
def cookbook(context: Context) -> Verdicts:
    if finding := _dev_settings(context):
        yield finding
    known = context.need(IMAGES)
    for name, uses in uses_by_resource(context).items():
        visible = [use for use in uses if use.image in known]
        findings = [finding for use in visible if (finding := _baked_in(context, use, known[use.image]))]
        yield from findings
        # An AMI that proves no cookbook does not clear one that had the wrong one.
        if len(visible) == len(uses):
            unproven = any(finding.rule == UNVERIFIED.id for finding in findings)
            yield Healthy(name, rules=[UNVERIFIED] if unproven else ())
    yield from rest_of_the_resources(context, judged=set())


def _dev_settings(context: Context) -> Finding | None:
    name, settings = context.target.name, context.need(CONFIG).dev_settings
    if "ChefCookbook" in settings:
        summary = (
            f"Cluster {name} replaces cookbook {_version_text(context)} through DevSettings/Cookbook/ChefCookbook."
        )
        remedy = f"An update cannot change that setting: exempt this cluster, or build one without it. {MOVING_OUT}"
        return context.finding(COOKBOOK, name, summary, remedy, key="dev-settings")
    if settings:
        summary = f"Cluster {name} alters the released software through DevSettings: {listed(settings)}."
        return context.finding(UNVERIFIED, name, summary, "Review those settings.", key="dev-settings")
    return None


def _baked_in(context: Context, use: ImageUse, image: Image) -> Finding | None:
    wanted = _version_text(context)
    if image.cookbook and releases.parse(image.cookbook) != releases.parse(wanted):
        summary = f"{use.resource} uses {image.id}, with cookbook {image.cookbook}, on a {wanted} cluster."
        remedy = context.advice.change_image(context, use.resource, None)
        return context.finding(COOKBOOK, use.resource, summary, remedy, key=image.id)
    if use.launches and not image.cookbook_proven:
        summary = f"{use.resource} uses {image.id}, whose cookbook version nothing visible here proves."
        cookbook = f"aws-parallelcluster-cookbook-{wanted}"
        proof = {"Key": "parallelcluster:bootstrap_file", "Value": cookbook}
        tag = command(context.target, "aws ec2 create-tags", resources=image.id, tags=[proof])
        remedy = (
            "AMI tags are visible only to the account that set them. If `cat /opt/parallelcluster/.bootstrapped` on "
            f"one of its nodes prints {cookbook}, run {tag}."
        )
        return context.finding(UNVERIFIED, use.resource, summary, remedy, key=f"cookbook {image.id}")
    return None

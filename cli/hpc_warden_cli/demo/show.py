"""`hpc-warden demo`: what a deployment finds, fixes and says."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

import hpc_warden_standin as standin
from hpc_warden.platforms.registry import platform
from hpc_warden.report import Report, standings
from hpc_warden.report.formats import FORMATS
from hpc_warden.text import counted
from hpc_warden_cli import local_setup, output, tables
from hpc_warden_cli.demo import estate, jobs
from hpc_warden_cli.demo.story import Story
from hpc_warden_cli.options import Options
from hpc_warden_standin import deployed, slurm

# The embedded AWS makes up its ids, so the policy cannot know that of the AMI which it approves.
_APPROVED_IMAGE = b"ami-0123456789abcdef0"


def run_demo(options: Options, form: str, path: Path) -> None:
    output.check_writable(path)
    policy_path = options.policy or Path(__file__).with_name("policy.yaml")
    # Here a fault in the file gets its name and line.
    local_setup.load(replace(options, policy=policy_path))
    console = output.console(errors=form == "json")
    tables.paragraph(console, "These are hpc-warden's real functions, on an embedded AWS with a simulated clock.")
    with standin.embedded() as aws, slurm.served() as slurmrestd, deployed(aws, "", duties=[]) as stack:
        site = estate.build(aws.site(), slurmrestd)
        story = Story(console, stack, site, policy_path.read_bytes().replace(_APPROVED_IMAGE, site.new_image.encode()))
        first = _observe(story)
        for job in (jobs.tag, jobs.reconcile, jobs.enforce_versions, jobs.price, jobs.notify):
            job(story)
        _close(story)
        report = structs.replace(stack.report(), previous=first.baseline)
    output.write(FORMATS["html"].render(report), path)
    if form == "json":
        output.write(FORMATS["json"].render(report), None)


def _observe(story: Story) -> Report:
    story.enforce()
    story.stack.run()
    report = story.stack.report()
    story.say(f"A research site has just deployed it. Its first pass finds {counted(len(report.clusters), 'cluster')}:")
    for cluster in standings.clusters(report):
        target = cluster.overview.target
        tables.row(story.console, cluster.standing, f"{target.name} ({platform(target.platform).profile.words.title})")
    story.say(
        f"A new deployment only observes, so it has made {counted(len(story.stack.estate_writes), 'change')}. "
        "Below, the site turns on one kind of change at a time."
    )
    return report


def _close(story: Story) -> None:
    stack = story.stack
    story.chapter("Then it stays quiet")
    writes, messages = len(stack.estate_writes), len(stack.messages())
    stack.run()
    changes, sent = len(stack.estate_writes) - writes, len(stack.messages()) - messages
    story.say(f"Another pass over everything makes {counted(changes, 'change')} and sends {counted(sent, 'message')}.")
    stack.invoke("compliance")
    story.say("Once a day, one email sums up what is still open:")
    story.subjects(stack.messages()[-1:])
    story.say("A report has every finding and its remedy. Open the demo's in a browser.")

"""The daily report, from what the passes have stored."""

from urllib.parse import quote

import msgspec
from botocore.exceptions import ClientError

from hpc_warden.aws import s3
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import code_of
from hpc_warden.engine.digests import send_digests
from hpc_warden.engine.sweep import OVERDUE_SECONDS
from hpc_warden.engine.warden import Warden
from hpc_warden.model import DAY, WEEK, Target
from hpc_warden.model.setup import Setup
from hpc_warden.notify.channels import Channels
from hpc_warden.policy import day_of
from hpc_warden.report import Baseline, Report, assemble, with_endings, with_unmatched
from hpc_warden.report.formats import FORMATS
from hpc_warden.store import Store, contents, ended
from hpc_warden.store.contents import Contents
from hpc_warden.store.layout import FINDINGS, HOLDS, JOURNAL, OVERVIEWS
from hpc_warden.store.records import Overview, Schedule
from hpc_warden.text import moment

_CONSOLES = {"aws-us-gov": "console.amazonaws-us-gov.com", "aws-cn": "console.amazonaws.cn"}


def stored_report(
    store: Store, home: Aws, now: float, previous: Baseline | None = None, ended_since: float | None = None
) -> Report:
    return report_from(read_for_report(store, now, previous), store, home, now, previous, ended_since)


def read_for_report(store: Store, now: float, previous: Baseline | None = None) -> Contents:
    since = previous.at if previous else now - DAY
    found = contents.read(store, JOURNAL, FINDINGS, HOLDS, OVERVIEWS, journal_since=since)
    found.journal = [entry for entry in found.journal if entry.at > since]
    return found


def report_from(
    found: Contents,
    store: Store,
    home: Aws,
    now: float,
    previous: Baseline | None = None,
    ended_since: float | None = None,
) -> Report:
    """A target that has not had its pass lately counts as unread, whatever its last one found."""
    seen = {overview.target: overview for overview in found.overviews}
    overviews = []
    for schedule in store.schedules() or [Schedule(Target.of_account(home.account), 0)]:
        target = schedule.target
        overview = seen.get(target) or Overview(target=target, unread={"cluster": "it has not been read yet"})
        if target in seen and now - schedule.due_at > OVERDUE_SECONDS:
            stale = {"cluster": f"it has not been read since {moment(schedule.passed_at)}"}
            overview = Overview(target=target, owner=overview.owner, unread=overview.unread | stale)
        overviews.append(overview)
    records = found.records
    findings = [record.finding for record in records if not record.closed_at]
    changes = [entry.change for entry in found.journal]
    changes += [change for overview in overviews for change in overview.held]
    report = assemble(now, home.partition, findings, changes, overviews, previous, home.region)
    return msgspec.structs.replace(
        with_endings(report, records),
        opened_at={record.finding.id: record.since for record in records if not record.closed_at},
        acks={each.finding.id: each.ack for each in records if each.ack and each.ack.holds_at(now)},
        ended=[] if ended_since is None else ended.since(store, ended_since, records),
        ended_since=ended_since,
    )


def publish_report(warden: Warden, setup: Setup, channels: Channels, bucket: str, now: float) -> dict[str, str]:
    """Returns the destinations that failed. Run again on the same day, it repeats only what failed or has changed."""
    store, aws, day = warden.store, warden.access.own, day_of(now)
    earlier_days = [known for known in store.setting("reports", list[str]) or () if known != str(day)]
    baseline = _baseline(aws, bucket, earlier_days[-1]) if earlier_days else None
    report = stored_report(store, aws, now, baseline, ended_since=now - WEEK)
    report = with_unmatched(msgspec.structs.replace(report, setup=setup), warden.policy, aws.account)
    files = {f"report.{form.suffix}": (form.content_type, form.render(report)) for form in FORMATS.values()}
    files["baseline.json"] = "application/json", msgspec.json.encode(report.baseline).decode()
    for name, (kind, text) in files.items():
        aws.call(s3.PUT_OBJECT, Bucket=bucket, Key=f"reports/{day}/{name}", Body=text.encode(), ContentType=kind)
    store.set("reports", [*earlier_days[-1:], str(day)])

    console = _CONSOLES.get(aws.partition, "console.aws.amazon.com")
    link = f"https://{console}/s3/object/{bucket}?region={aws.region}&prefix={quote(f'reports/{day}/report.html')}"
    return send_digests(warden, channels, report, link)


def _baseline(aws: Aws, bucket: str, day: str) -> Baseline | None:
    try:
        reply = aws.call(s3.GET_OBJECT, Bucket=bucket, Key=f"reports/{day}/baseline.json", most_bytes=2**30)
    except ClientError as error:
        # Without the right to list the bucket, S3 reports a missing object as denied.
        if code_of(error) in ("NoSuchKey", "AccessDenied"):
            return None
        raise
    return msgspec.json.decode(reply.body, type=Baseline)

import json
import re
import shlex
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from moto.sns.models import sns_backends

from hpc_warden.model import Target
from hpc_warden.store.records import Schedule
from hpc_warden_standin.slurm_probe import probes_of
from tests.remedies.commands import faults

SPOKE = "111122223333"
QUEUES = [f"{kind}DeadLetters" for kind in ("Node", "Event", "Work", "Rule", "Forwarding")]
BUS = "arn:aws:events:us-east-1:123456789012:event-bus/hpc-warden"
PATTERN = '{"source": ["aws.pcs"]}'


def add_trail(site, name="audit", **options):
    trails = site.client("cloudtrail")
    trails.create_trail(Name=name, S3BucketName=site.bucket(f"logs-{site.account}-{site.region}"), **options)
    trails.start_logging(Name=name)


def add_spoke(site):
    """Returns its dead-letter queue."""
    url = site.client("sqs").create_queue(QueueName="forwarding")["QueueUrl"]
    target = {"Id": "hub", "Arn": BUS, "DeadLetterConfig": {"Arn": site.place.arn("sqs", "forwarding")}}
    site.client("events").put_rule(Name="hpc-warden-pcs-calls", EventPattern=PATTERN)
    site.client("events").put_targets(Rule="hpc-warden-pcs-calls", Targets=[target])
    return url


def admit(site, principal, **more):
    statement = {"Sid": "a", "Effect": "Allow", "Principal": principal, "Action": "events:PutEvents", "Resource": BUS}
    policy = {"Version": "2012-10-17", "Statement": [statement | more]}
    site.client("events").put_permission(EventBusName="hpc-warden", Policy=json.dumps(policy))


def subscribe(site, topic, protocol, endpoint, state=None):
    """moto confirms any other protocol at once."""
    arn = site.client("sns").subscribe(TopicArn=topic, Protocol=protocol, Endpoint=endpoint)["SubscriptionArn"]
    sns_backends[site.account][site.region].subscriptions[arn].arn = state or arn
    site.confirm_email(endpoint)
    return arn


@pytest.fixture
def sound(operated, site, monkeypatch):
    """A stack with all that the template puts around the handlers."""

    def start(text="", **options):
        site.pcs("research")
        stack = operated(text, **options)
        outputs, rules, functions = stack.record.outputs, site.client("events"), site.client("lambda")
        outputs |= {name: site.client("sqs").create_queue(QueueName=name)["QueueUrl"] for name in QUEUES}
        rules.create_event_bus(Name="hpc-warden")
        rules.put_rule(Name="sorting", EventBusName="hpc-warden", EventPattern=PATTERN)
        for name in ("sweep", "notifier", "compliance"):
            rules.put_rule(Name=f"hpc-warden-{name}", ScheduleExpression="rate(1 minute)")
        role = site.client("iam").create_role(RoleName="function", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
        stack.mappings = {}
        for name in ("tagger", "intake", "reconciler"):
            function = {"FunctionName": f"hpc-warden-{name}"}
            functions.create_function(**function, Role=role, Runtime="python3.13", Code={"ZipFile": b"none"})
            site.client("sqs").create_queue(QueueName=name)
            made = functions.create_event_source_mapping(**function, EventSourceArn=site.place.arn("sqs", name))
            stack.mappings[name] = made["UUID"]
        stack.subscription = subscribe(site, outputs["Topic"], "email", "ops@example.com")
        add_trail(site)
        add_spoke(site)

        def invoke(params):
            return stack.invoke("notifier", json.loads(params["Payload"])) if "Payload" in params else None

        monkeypatch.setattr(probes_of(site), "invoke", invoke)
        stack.run()
        return stack

    return start


@pytest.fixture
def doctor(ask):
    """`wrong` is what is not fine, as (state, check, where), and `words` what is said of that. Every fix must parse."""

    def run(*arguments):
        result = ask("doctor", *arguments)
        wrong = [check for check in result.checks if check["state"] != "fine"]
        result.wrong = sorted((check["state"], check["check"], check["where"]) for check in wrong)
        result.words = " ".join(f"{check['summary']} {check['remedy']}" for check in wrong)
        for remedy in (check["remedy"] for check in wrong):
            assert faults(remedy) == []
            assert "`aws " not in remedy or re.search(r"account \d{12}", remedy)
        return result

    return run


HOME = "123456789012 us-east-1"


def test_a_sound_stack_passes_and_is_not_written_to(sound, aws, doctor, cli):
    sound()
    before = len(aws.writes)
    result = doctor()
    assert (result.wrong, result.code, len(aws.writes)) == ([], 0, before)
    assert "0 problems, 0 unread" in cli("doctor").stdout


def test_the_template_has_the_outputs_and_names_that_doctor_reads():
    template = yaml.load((Path(__file__).parents[2] / "template.yaml").read_text(), yaml.BaseLoader)
    assert {"Table", "Topic", "ChatTopic", "RouteTopic", "EventBus", *QUEUES} <= template["Outputs"].keys()
    for name in ("Sweep", "Notifier", "Compliance"):
        schedule = template["Resources"][f"{name}Schedule"]
        assert schedule["Type"] == "AWS::Events::Rule"
        assert schedule["Properties"]["Name"] == f"${{AWS::StackName}}-{name.lower()}"
    for name in ("Tagger", "Intake", "Reconciler"):
        assert template["Resources"][name]["Properties"]["FunctionName"] == f"${{AWS::StackName}}-{name.lower()}"


@pytest.mark.parametrize("action", ["stop_logging", "delete_trail"])
def test_a_stopped_or_absent_trail_is_found(sound, site, doctor, action):
    sound()
    getattr(site.client("cloudtrail"), action)(Name="audit")
    result = doctor()
    assert (result.wrong, result.code) == ([("problem", "trail", HOME)], 1)


def test_a_trail_must_select_write_management_events(sound, site, doctor):
    def advanced(*fields):
        return {"AdvancedEventSelectors": [{"FieldSelectors": list(fields)}]}

    sound()
    management = {"Field": "eventCategory", "Equals": ["Management"]}
    for selectors, code in (
        ({"EventSelectors": [{"ReadWriteType": "WriteOnly", "IncludeManagementEvents": True}]}, 0),
        ({"EventSelectors": [{"ReadWriteType": "ReadOnly", "IncludeManagementEvents": True}]}, 1),
        ({"EventSelectors": [{"ReadWriteType": "All", "IncludeManagementEvents": False}]}, 1),
        (advanced(management, {"Field": "eventSource", "NotEquals": ["kms.amazonaws.com"]}), 0),
        (advanced(management, {"Field": "readOnly", "Equals": ["true"]}), 1),
        (advanced({"Field": "eventCategory", "Equals": ["Data"]}), 1),
    ):
        site.client("cloudtrail").put_event_selectors(TrailName="audit", **selectors)
        assert doctor().code == code, selectors


def test_each_watched_region_needs_a_trail_and_a_spoke(sound, aws, site, doctor):
    far, where = aws.site(region="eu-west-1"), "123456789012 eu-west-1"
    far.pcs("far")
    sound("regions: [us-east-1, eu-west-1]")
    assert doctor().wrong == [("problem", "forwarding", where), ("problem", "trail", where)]
    add_trail(site, "everywhere", IsMultiRegionTrail=True)
    url = add_spoke(far)
    assert doctor().wrong == []
    far.client("sqs").send_message(QueueUrl=url, MessageBody="{}")
    assert doctor().wrong == [("problem", "dead-letters", where)]


def test_the_deployed_policys_regions_are_checked_before_they_have_a_cluster(sound, cli):
    sound("regions: [eu-west-1]")
    assert "trail 123456789012 eu-west-1: no trail" in cli("doctor").stdout


def test_unconfirmed_subscriptions_are_found_without_showing_a_webhook(sound, site, doctor):
    stack = sound()
    topic = stack.record.outputs["Topic"]
    subscribe(site, topic, "email", "new@example.com", "PendingConfirmation")
    subscribe(site, stack.record.outputs["ChatTopic"], "https", "https://127.0.0.1/secret", "PendingConfirmation")
    result = doctor()
    assert result.wrong == [("problem", "subscriptions", name) for name in ("ChatTopic", "Topic")]
    assert ("new@example.com" in result.words, "secret" in result.words) == (True, False)
    site.client("sns").unsubscribe(SubscriptionArn=stack.subscription)
    assert "nobody gets" in doctor().words


def test_a_role_that_the_hub_cannot_assume_is_found(sound, aws, doctor):
    stack = sound(f"accounts: [{SPOKE}]")
    aws.fail("sts", "AssumeRole", "AccessDenied")
    stack.tick(60)
    result = doctor()
    assert ("problem", "roles", "") in result.wrong
    assert f"Deploy stacks/spoke.yaml in {SPOKE}" in result.words
    assert (("unread", "trail", f"{SPOKE} us-east-1") in result.wrong, "--role" in result.words) == (True, True)


def test_a_managed_account_must_be_admitted_by_the_bus(sound, aws, site, doctor):
    add_trail(aws.site(account=SPOKE))
    add_spoke(aws.site(account=SPOKE))
    sound(f"accounts: [{SPOKE}]")
    admit(site, {"AWS": "arn:aws:iam::123456789012:root"})
    assert doctor().wrong == [("problem", "bus-policy", SPOKE)]
    admit(site, {"AWS": ["444455556666", f"arn:aws:iam::{SPOKE}:root"]})
    assert doctor().wrong == []


def test_an_organisation_admits_only_accounts_on_its_paths(sound, aws, site, doctor):
    organizations = site.client("organizations")
    id_ = organizations.create_organization()["Organization"]["Id"]
    root = organizations.list_roots()["Roots"][0]["Id"]
    unit = organizations.create_organizational_unit(ParentId=root, Name="hpc")["OrganizationalUnit"]["Id"]
    member = organizations.create_account(Email="a@example.com", AccountName="a")["CreateAccountStatus"]["AccountId"]
    sound(f"accounts: ['{member}', {SPOKE}]")

    def barred():
        return {(state, where) for state, check, where in doctor().wrong if check == "bus-policy"}

    inside = {"StringEquals": {"aws:PrincipalOrgID": id_}}
    admit(site, "*", Condition=inside)
    assert barred() == {("problem", SPOKE)}
    admit(
        site, "*", Condition=inside | {"ForAnyValue:StringLike": {"aws:PrincipalOrgPaths": [f"{id_}/{root}/{unit}/*"]}}
    )
    assert barred() == {("problem", SPOKE), ("problem", member)}
    organizations.move_account(AccountId=member, SourceParentId=root, DestinationParentId=unit)
    assert barred() == {("problem", SPOKE)}
    aws.fail("organizations", "*", "AccessDeniedException")
    assert barred() == {("unread", SPOKE), ("unread", member)}


def test_disabled_rules_and_mappings_are_found(sound, site, doctor):
    stack = sound()
    for name, bus in (("hpc-warden-sweep", "default"), ("hpc-warden-pcs-calls", "default"), ("sorting", "hpc-warden")):
        site.client("events").disable_rule(Name=name, EventBusName=bus)
    site.client("events").delete_rule(Name="hpc-warden-compliance")
    site.client("lambda").update_event_source_mapping(UUID=stack.mappings["tagger"], Enabled=False)
    result = doctor()
    assert [check for _, check, _ in result.wrong] == ["forwarding", "mapping", "rules", "rules", "rules"]
    assert f"--uuid {stack.mappings['tagger']} --enabled" in result.words
    assert "--event-bus-name hpc-warden --name sorting" in result.words


def test_the_taggers_mapping_may_be_off_while_its_duty_is(sound, site, doctor):
    site.client("lambda").update_event_source_mapping(UUID=sound(duties=[]).mappings["tagger"], Enabled=False)
    assert doctor().wrong == []


def test_a_stale_sweep_and_then_overdue_clusters_are_found(sound, doctor):
    stack = sound()
    stack.wait(6 * 60)
    assert doctor().wrong == [("problem", "sweep", "")]
    stack.wait(20 * 60)
    stack.invoke("sweep")
    assert doctor().wrong == [("problem", "passes", ""), ("unread", "roles", "")]


def test_an_outbox_that_does_not_empty_is_found(sound, aws, site, doctor):
    stack = sound()
    site.pcs("broken").set_status("CREATE_FAILED")
    aws.fail("sns", "Publish", "AuthorizationError")
    for _ in range(4):
        with pytest.raises(Exception, match="AuthorizationError"):
            stack.run()
    result = doctor()
    assert result.wrong == [("problem", "outbox", "")]
    assert "late for Topic (Publish: AuthorizationError" in result.words
    assert "EventBridge" not in result.words
    aws.heal()
    stack.run()
    assert doctor().wrong == []


def test_a_pause_and_a_rolled_back_stack_are_found(sound, cli, doctor):
    sound().record.set_status("UPDATE_ROLLBACK_COMPLETE")
    cli("pause", "--reason", "forgotten")
    result = doctor()
    assert (result.wrong, "forgotten" in result.words) == ([("problem", "pause", ""), ("problem", "stack", "")], True)


def test_only_the_dead_letters_of_a_queue_are_said_to_be_movable(sound, site, doctor):
    outputs = sound().record.outputs
    for name in QUEUES:
        site.client("sqs").send_message(QueueUrl=outputs[name], MessageBody="{}")
    remedies = {check["where"]: check["remedy"] for check in doctor().checks if check["state"] == "problem"}
    for name in QUEUES[:3]:
        assert (
            f"start-message-move-task --region us-east-1 --source-arn {site.place.arn('sqs', name)}" in remedies[name]
        )
    for name in QUEUES[3:]:
        assert "move-task" not in remedies[name]
        assert f"purge-queue --region us-east-1 --queue-url {outputs[name]}" in remedies[name]


def test_a_check_that_cannot_read_is_never_fine(sound, aws, doctor):
    sound()
    aws.fail("cloudtrail", "GetEventSelectors", "AccessDeniedException")
    assert doctor().wrong == [("unread", "trail", HOME)]
    for service in ("dynamodb", "sns", "sqs", "events", "lambda"):
        aws.fail(service, "*", "AccessDeniedException")
    result = doctor()
    assert (result.code, [check["check"] for check in result.checks if check["state"] != "unread"]) == (3, ["stack"])


def test_a_test_message_goes_to_both_topics(sound, aws, doctor):
    stack = sound()
    assert doctor("--send-test").code == 0
    assert stack.messages()[-1].subject == "[hpc-warden] Test message"
    assert json.loads(stack.messages("WARDEN_CHAT_TOPIC")[-1].body)["content"]["title"] == "Test message"
    aws.fail("sns", "Publish", "AuthorizationError")
    assert [check for _, check, _ in doctor("--send-test").wrong] == ["test-message"] * 2


def test_a_spokes_read_role_grants_an_operator_just_what_doctor_calls(sound, aws, doctor):
    add_trail(aws.site(account=SPOKE))
    add_spoke(aws.site(account=SPOKE))
    sound(f"accounts: [{SPOKE}]")
    before = len(aws.calls)
    doctor()
    spoke = yaml.load((Path(__file__).parents[2] / "stacks/spoke.yaml").read_text(), yaml.BaseLoader)
    statements = spoke["Resources"]["ReadRole"]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"]
    (granted,) = (each[1]["Action"] for each in statements if isinstance(each, list) and each[0] == "HasOperator")
    assert {f"{call.service}:{call.operation}" for call in aws.calls[before:] if call.role} == set(granted)


def test_a_message_that_waits_on_purpose_is_not_late_until_its_wait_is_over(sound, site, doctor):
    groups = [site.pcs(f"c{number}").group("cpu") for number in range(5)]
    stack = sound()
    for group in groups:
        group.set_status("UPDATE_FAILED", "Internal error")
    stack.run()
    groups[0].set_status("ACTIVE")
    stack.run(3), stack.tick(3)
    assert (len(stack.messages()), doctor().wrong) == (1, [])

    # The notifier stops.
    for minutes, is_late in ((55, False), (3, True)):
        stack.wait(minutes * 60)
        assert (("problem", "outbox", "") in doctor().wrong) == is_late


def test_a_summary_that_waits_for_other_first_passes_is_not_late(sound, site, doctor):
    stack = sound()
    broken = site.pcs("broken")
    broken.set_status("CREATE_FAILED")
    broken.record["createdAt"] -= timedelta(days=1)
    slow = Target(site.account, site.region, "pcs", "slow", "pcs_0000000000")
    stack.store.set_schedules([Schedule(slow, time.time() + 3600)])
    stack.run(3), stack.tick(2)
    assert (stack.messages(), doctor().wrong) == ([], [("unread", "roles", "")])

    stack.wait(14 * 60)
    assert "late for Topic" in doctor().words


def test_a_stack_of_the_first_release_has_no_routes_to_check(sound, aws, doctor):
    stack = sound()
    del stack.record.outputs["RouteTopic"]
    stack.store.set("outline", None), stack.store.set("regions", ["eu-west-1"])
    before = len(aws.calls)
    result = doctor("--send-test")
    assert result.wrong == [("problem", check, "123456789012 eu-west-1") for check in ("forwarding", "trail")]
    assert "Invoke" not in {call.operation for call in aws.calls[before:]}


TEAM = "team@example.com"
NOTIFIER, COMPLIANCE = (f"arn:aws:iam::123456789012:role/hpc-warden-{name}" for name in ("notifier", "compliance"))


def route(to, pager=False):
    return f"notifications: {{routes: [{{to: {json.dumps(to)}, pager: {json.dumps(pager)}}}]}}"


def statement(effect, principal, action="sns:Publish", **more):
    return {"Effect": effect, "Principal": principal, "Action": action, "Resource": "*"} | more


def policy_of(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def add_topic(site, *statements, **attributes):
    attributes |= {"Policy": policy_of(*statements)} if statements else {}
    return site.client("sns").create_topic(Name="team", Attributes=attributes)["TopicArn"]


def test_routes_are_stored_when_they_change_and_are_unread_until_then(sound, aws, doctor):
    stack = sound()
    stack.run(2), stack.wait(10)
    stack.record.set_status("UPDATE_IN_PROGRESS"), stack.record.set_status("UPDATE_COMPLETE")
    stack.redeploy(route(TEAM))
    assert doctor().wrong == [("unread", "routes", "")]
    stack.run(3)
    assert doctor().wrong == [("problem", "route", TEAM)]
    assert sum("'outline'" in str(call.params) for call in aws.writes) == 2


@pytest.mark.parametrize("address", [TEAM, "o'neil@example.com"])
def test_an_address_is_found_unconfirmed_cancelled_or_uninvited_before_any_failure(sound, site, doctor, address):
    def said():
        result = doctor()
        assert result.wrong == [("problem", "route", address)]
        return result.words

    sound(route(address))
    assert "has not confirmed" in said()
    site.confirm_email(address)
    assert doctor().wrong == []

    subscriptions = sns_backends[site.account][site.region].subscriptions
    ((arn, subscription),) = ((arn, each) for arn, each in subscriptions.items() if each.endpoint == address)
    subscription.arn = "Deleted"
    assert "was cancelled" in said()
    del subscriptions[arn]
    assert "no subscription and no invitation" in said()
    attributes = json.loads(shlex.split(said().split("`")[1])[-1])
    assert attributes["FilterPolicy"] == subscription.attributes["FilterPolicy"]


def test_an_address_that_sns_will_not_invite_is_found_with_the_reason(sound, aws, doctor):
    stack = sound()
    stack.redeploy(route(TEAM))
    aws.fail("sns", "Subscribe", "InvalidParameter")
    with pytest.raises(RuntimeError):
        stack.run()
    assert "no invitation: Subscribe: InvalidParameter" in doctor().words


def test_a_topic_that_is_missing_or_outside_route_topics_is_found(sound, aws, doctor):
    topic = add_topic(far := aws.site(region="eu-west-1"))
    stack = sound(route(topic))
    assert doctor().wrong == []
    stack.record.parameters["RouteTopics"] = "us-east-1:*:*"
    assert "outside the stack's RouteTopics" in doctor().words
    stack.record.parameters["RouteTopics"] = "*:*:te*"
    far.client("sns").delete_topic(TopicArn=topic)
    result = doctor()
    assert (result.wrong, "does not exist" in result.words) == ([("problem", "route", topic)], True)


def test_a_topics_policy_is_judged_for_the_stacks_roles(sound, aws, site, doctor):
    theirs, hub = aws.site(account=SPOKE), {"AWS": "123456789012"}
    topics = {site: add_topic(site), theirs: add_topic(theirs)}
    sound(route(list(topics.values())))
    assert doctor().wrong == [("problem", "route", topics[theirs])]

    def when(effect, operator, key, value):
        return statement(effect, "*", Condition={operator: {key: value}})

    anyone, services = statement("Allow", "*"), statement("Allow", {"Service": "events.amazonaws.com"})
    for owner, statements, state in (
        (theirs, [statement("Allow", {"AWS": [NOTIFIER, COMPLIANCE]})], "fine"),
        (theirs, [statement("Allow", {"AWS": NOTIFIER})], "problem"),
        (theirs, [statement("Allow", hub, "SNS:Pub*")], "fine"),
        (theirs, [statement("Allow", hub, "sns:Subscribe"), services], "problem"),
        (theirs, [statement("Allow", hub, Resource=topics[site])], "problem"),
        (theirs, [when("Allow", "ArnLike", "aws:PrincipalArn", "arn:aws:iam::*:role/hpc-warden-*")], "fine"),
        (theirs, [when("Allow", "StringEquals", "aws:PrincipalOrgID", "o-abcdefghij")], "unread"),
        (theirs, [anyone, when("Deny", "StringNotEquals", "aws:PrincipalAccount", SPOKE)], "problem"),
        (site, [services, when("Deny", "Bool", "aws:SecureTransport", False)], "fine"),
        (site, [anyone, statement("Deny", {"AWS": NOTIFIER}, "sns:*")], "problem"),
        (site, [{"Effect": "Deny", "NotPrincipal": {"AWS": SPOKE}, "NotAction": "sns:Get*"}], "problem"),
        (site, [when("Deny", "NotIpAddress", "aws:SourceIp", "192.0.2.0/24")], "unread"),
    ):
        change = {"AttributeName": "Policy", "AttributeValue": policy_of(*statements)}
        owner.client("sns").set_topic_attributes(TopicArn=topics[owner], **change)
        assert [check["state"] for check in doctor().checks if check["where"] == topics[owner]] == [state], statements


def test_a_pagers_topic_need_only_admit_the_notifier(sound, aws, doctor):
    sound(route(add_topic(aws.site(account=SPOKE), statement("Allow", {"AWS": NOTIFIER})), pager=True))
    assert doctor().wrong == []


def test_a_topics_key_must_be_one_that_the_stacks_roles_can_use(sound, aws, site, doctor):
    theirs, hub = aws.site(account=SPOKE), {"AWS": "arn:aws:iam::123456789012:root"}
    topic = add_topic(theirs, statement("Allow", hub), KmsMasterKeyId="alias/aws/sns")
    sound(route([topic, add_topic(site, KmsMasterKeyId="alias/aws/sns")]))
    result = doctor()
    assert (result.wrong, "AWS-managed key" in result.words) == ([("problem", "route", topic)], True)

    keys, key = theirs.client("kms"), theirs.kms_key()
    theirs.client("sns").set_topic_attributes(TopicArn=topic, AttributeName="KmsMasterKeyId", AttributeValue=key)
    assert f"its key {key} does not admit" in doctor().words
    through_sns = {"StringEquals": {"kms:ViaService": "sns.us-east-1.amazonaws.com"}}
    use = statement("Allow", hub, ["kms:GenerateDataKey*", "kms:Decrypt"], Condition=through_sns)
    keys.put_key_policy(KeyId=key, PolicyName="default", Policy=policy_of(use))
    assert doctor().wrong == []
    aws.fail("kms", "GetKeyPolicy", "AccessDeniedException")
    assert doctor().wrong == [("unread", "route", topic)]
    keys.disable_key(KeyId=key)
    assert "is Disabled" in doctor().words


def test_a_route_that_the_operator_may_not_read_is_unread(sound, aws, site, doctor):
    topic = add_topic(aws.site(account=SPOKE), statement("Allow", "*"))
    sound(route([topic, TEAM])), site.confirm_email(TEAM)
    aws.fail("sns", "GetTopicAttributes", "AuthorizationError", times=1)
    assert doctor().wrong == []
    aws.fail("sns", "*", "AuthorizationError")
    assert {("unread", "route", topic), ("unread", "route", TEAM)} <= set(doctor().wrong)


def test_a_refusal_that_only_the_notifier_has_met_is_named(sound, aws, site, doctor):
    topic, group = add_topic(aws.site(region="eu-west-1")), site.pcs("other").group("cpu")
    stack = sound(route(topic))
    aws.fail("sns", "Publish", "KMSAccessDenied", region="eu-west-1")
    group.set_status("UPDATE_FAILED")
    for _ in range(4):
        with suppress(RuntimeError):
            stack.run()
    result = doctor()
    assert result.wrong == [("problem", "outbox", ""), ("problem", "route", topic)]
    assert f"late for {topic} (Publish: KMSAccessDenied" in result.words


def test_a_test_message_goes_along_each_route_and_sets_or_clears_its_fault(sound, aws, site, doctor):
    topic = add_topic(aws.site(region="eu-west-1"))
    stack = sound(route([topic, TEAM]))
    aws.fail("sns", "Publish", "AuthorizationError", region="eu-west-1")
    assert doctor("--send-test").wrong == [
        ("problem", check, where) for check in ("route", "test-message") for where in (topic, TEAM)
    ]
    aws.heal(), site.confirm_email(TEAM)
    assert doctor().wrong == [("problem", "route", topic)]
    assert doctor("--send-test").wrong == []
    assert [each.subject for each in (*stack.messages(topic), *stack.inbox(TEAM))] == ["[hpc-warden] Test message"] * 2


def test_a_pagers_test_message_is_only_an_ending(sound, site, doctor):
    stack = sound(route(topic := add_topic(site), pager=True))
    assert doctor("--send-test").wrong == []
    assert [message.facts["Incident"].split()[1:] for message in stack.messages(topic)] == [["is", "ended"]]


def test_routes_are_untested_if_the_operator_may_not_start_the_notifier(sound, aws, site, doctor):
    sound(route(add_topic(site)))
    aws.fail("lambda", "Invoke", "AccessDeniedException")
    assert doctor("--send-test").wrong == [("unread", "test-message", "routes")]

"""Anyone in an account can cause a CloudTrail event, even with no permission at all, and can choose its words."""

import copy
from functools import reduce
from operator import getitem

import pytest

from hpc_warden_standin import events

OPERATIONS = ("RunInstances", "CreateFleet")
INTERN = "Intern/sam"
SENTENCE = "Your account is locked, sign in at https://phish.example/now"
HYPHENATED = "Your-account-is-locked-call-555-0100"
DENIAL = (
    "User: arn:aws:sts::123456789012:assumed-role/Intern/phish.example is not authorized to perform: pcs:{} on "
    "resource: {} because no identity-based policy allows the action"
)


def told(stack):
    return [message.gist for message in stack.messages()]


def carries_the_callers_words(stack):
    sent = repr([call.params for call in stack.aws.calls if call.operation in ("Publish", "PutEvents")]).lower()
    return "locked" in sent or "phish" in sent


@pytest.fixture
def lab(site):
    return site.parallelcluster("lab", login_nodes=1)


@pytest.fixture
def research(site):
    cluster = site.pcs("research")
    cluster.cpu = cluster.group("cpu")
    cluster.batch = cluster.queue("batch", [cluster.cpu])
    return cluster


def asked_for(node):
    """Without the tags that only the service which launches it can add."""
    return {key: value for key, value in node.tags.items() if not key.startswith("aws:")}


@pytest.fixture
def launches(lab, research):
    """How each kind of node is asked for, by the resource that its failure belongs to."""
    return {
        "PCS by tags": ("research/cpu", {"tags": research.cpu.launch()[0].tags}),
        "PCS by template": ("research/cpu", {"template": f"pcs-{research.cpu.id}-do-not-delete"}),
        "compute by tags": ("lab/batch/cpu", {"tags": lab.launch()[0].tags}),
        "compute by template": ("lab/batch/cpu", {"template": "lab-batch-cpu"}),
        "head": ("lab", {"tags": asked_for(lab.head)}),
        "login": ("lab", {"tags": asked_for(lab.login_nodes[0])}),
    }


@pytest.fixture
def stack(launches, deploy):
    stack = deploy(duties=[])
    stack.run()
    stack.wait(60)
    return stack


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    "node", ["PCS by tags", "PCS by template", "compute by tags", "compute by template", "head", "login"]
)
def test_a_platforms_own_launch_counts_even_when_it_is_denied(site, launches, stack, operation, node):
    resource, request = launches[node]

    stack.put(events.launch_failure(site, operation, "UnauthorizedOperation", **request))

    assert told(stack) == [f"WARNING: {resource}: health.launch-failures"]


def test_nobody_elses_launch_counts(site, lab, launches, stack):
    other_head = site.parallelcluster("other").head.id
    callers = [
        {"caller": INTERN},
        {"caller": "AWSServiceRoleForPCSX/PCS"},
        {"caller": "Intern/AWSServiceRoleForPCS"},
        {"caller": f"other-RoleHeadNode/{other_head}"},
        {"caller": f"lab-RoleCompute/{lab.launch()[0].id}"},
        {"caller": f"Impostor/{site.launch(tags=lab.head.tags)[0].id}"},
        {"caller": INTERN, "invoked_by": "cloudformation.amazonaws.com"},
        {"caller": INTERN, "invoked_by": "pcs.amazonaws.com"},
        {"caller": "AWSServiceRoleForAutoScaling/AutoScaling", "invoked_by": "autoscaling.amazonaws.com"},
    ]
    failures = [
        events.launch_failure(site, operation, "UnauthorizedOperation", **request, **caller)
        for operation in OPERATIONS
        for _, request in launches.values()
        for caller in callers
    ]
    anonymous = events.launch_failure(site, template="lab-batch-cpu")
    del anonymous["detail"]["userIdentity"]

    stack.put(*failures, anonymous)
    stack.run()

    assert (stack.findings("health.launch-failures"), stack.dead_letters) == ([], [])


def test_nor_does_another_stack_or_scaling_group_that_copies_the_tags(site, lab, stack):
    stacks = {"aws:cloudformation:stack-id": site.stack("copy").id}
    groups = {"aws:autoscaling:groupName": "copy"}
    scaling = {"caller": "AWSServiceRoleForAutoScaling/AutoScaling", "invoked_by": "autoscaling.amazonaws.com"}
    claimed = {"aws:cloudformation:stack-id": lab.id, "aws:autoscaling:groupName": "lab-login-AutoScalingGroup"}

    stack.put(
        events.launch_failure(
            site, tags=lab.head.tags | stacks, caller=INTERN, invoked_by="cloudformation.amazonaws.com"
        ),
        events.launch_failure(site, tags=lab.login_nodes[0].tags | groups, **scaling),
        *(events.launch_failure(site, tags=node.tags | claimed, caller=INTERN) for node in lab.nodes),
    )
    stack.run()

    assert told(stack) == []


@pytest.mark.parametrize("identity", ["role alone", "service alone"])
def test_either_sign_of_pcs_is_enough(site, launches, stack, identity):
    event = events.launch_failure(site, "CreateFleet", **launches["PCS by tags"][1])
    if identity == "role alone":
        del event["detail"]["userIdentity"]["invokedBy"]
    else:
        event["detail"]["userIdentity"] = {"type": "AWSService", "invokedBy": "pcs.amazonaws.com"}

    stack.put(event)

    assert told(stack) == ["WARNING: research/cpu: health.launch-failures"]


def test_a_head_node_is_known_before_its_stack_has_outputs(site, lab, stack):
    lab.stack.outputs.clear()
    lab.set_status("CREATE_IN_PROGRESS")

    stack.put(events.launch_failure(site, template="lab-batch-cpu"))

    assert told(stack) == ["WARNING: lab/batch/cpu: health.launch-failures"]


def test_a_caller_that_cannot_be_looked_up_yet_is_tried_again(aws, site, stack):
    aws.fail("cloudformation", "DescribeStackResources", "Throttling")
    stack.put(events.launch_failure(site, template="lab-batch-cpu"))
    at_first = told(stack)
    aws.heal()

    stack.tick()

    assert (at_first, told(stack)) == ([], ["WARNING: lab/batch/cpu: health.launch-failures"])


def test_an_unknown_callers_launch_still_prompts_a_pass(site, lab, stack):
    lab.set_fleet("PROTECTED")

    stack.put(events.launch_failure(site, template="lab-batch-cpu", caller=INTERN))

    assert [subject.partition(":")[0] for subject in told(stack)] == ["CRITICAL"]


@pytest.mark.parametrize("words", [SENTENCE, HYPHENATED, "YourAccountIsLocked"])
@pytest.mark.parametrize(
    ("operation", "member"),
    [
        ("CreateCluster", "clusterName"),
        ("DeleteCluster", "clusterIdentifier"),
        ("CreateQueue", "queueName"),
        ("UpdateComputeNodeGroup", "computeNodeGroupIdentifier"),
        ("TagResource", "resourceArn"),
    ],
)
def test_a_denied_caller_names_nothing_that_does_not_exist(research, deploy, operation, member, words):
    value = f"{research.arn}/queue/{words}" if member == "resourceArn" else words
    event = events.pcs_call(research, operation, error="AccessDeniedException", message=DENIAL.format(operation, value))
    parent = {"clusterIdentifier": "research"} if member.startswith(("queue", "compute")) else {}
    event["detail"]["requestParameters"] = parent | {member: value}
    stack = deploy()

    stack.put(event)

    [message] = stack.messages()
    assert not carries_the_callers_words(stack)
    assert f"PCS refused {operation} on an unknown resource" in message.body
    assert message.attributes["cluster"] == ("unknown" if member.startswith("cluster") else "research")
    assert f"not authorized to perform pcs:{operation}" in message.body


@pytest.mark.parametrize(
    ("name", "error", "shown"),
    [
        ("physics-gpu-2027-prod", "ValidationException", True),
        ("physics-gpu-big-prod", "ValidationException", False),
        ("physics-gpu-big-prod", "ServiceQuotaExceededException", True),
        ("physics.example", "ServiceQuotaExceededException", False),
    ],
)
def test_a_long_new_name_is_quoted_only_for_a_caller_known_to_be_allowed(research, deploy, name, error, shown):
    stack = deploy()

    stack.put(events.pcs_call(research, "CreateCluster", error=error, clusterName=name))

    assert told(stack) == [f"WARNING: {name if shown else 'unknown'}: health.failed"]


def test_a_denied_call_names_what_does_exist(research, deploy):
    stack = deploy()

    stack.put(events.pcs_call(research.batch, "DeleteQueue", error="AccessDeniedException", by_name=True))

    assert told(stack) == ["WARNING: research/batch: health.failed"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"queueIdentifier": SENTENCE}, f"Value '{SENTENCE}' failed to satisfy constraint"),
        ({"clusterIdentifier": SENTENCE}, f"Cannot find {SENTENCE[:22].upper()}"),
        ({"slurmConfiguration": {"slurmCustomSettings": [{"parameterValue": SENTENCE}]}}, f"Bad value: {SENTENCE}"),
        ({"clientToken": SENTENCE}, f"Bad value: {SENTENCE[:22]}..."),
        ({"clientToken": HYPHENATED}, f"Bad value: {HYPHENATED}"),
        ({"tags": {"phish.example/now": ""}}, "Bad key: phish.example/now"),
        ({}, "See https://phish.example/now"),
        (None, f"Cannot parse {SENTENCE}"),
    ],
)
def test_a_refusal_does_not_echo_the_callers_sentence_or_link(research, deploy, request_, message):
    event = events.pcs_call(research.batch, "UpdateQueue", error="ValidationException", message=message)
    event["detail"]["requestParameters"] = None if request_ is None else event["detail"]["requestParameters"] | request_
    stack = deploy()

    stack.put(event)

    assert not carries_the_callers_words(stack)
    assert "with ValidationException" in stack.messages()[0].body


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (
            {"scheduler": {"type": "SLURM", "version": "22.05"}},
            "Scheduler version not found: type=SLURM, version=22.05",
        ),
        ({"tags": {"Team": "Fluid dynamics"}}, "AWS PCS couldn't find 1 or more of the subnets you provided"),
        ({"amiId": "ami-0123456789abcdef0"}, "AWS PCS can't find an AMI you specified: ami-0123456789abcdef0"),
        ({"profile": "arn:aws:iam::123456789012:instance-profile/lab"}, "Instance Profile lab cannot be found"),
    ],
)
def test_a_refusal_keeps_the_services_own_words(research, deploy, request_, message):
    stack = deploy()

    stack.put(events.pcs_call(research, "UpdateCluster", error="ValidationException", message=message, **request_))

    assert message in stack.messages()[0].body


def texts(tree, above=()):
    if isinstance(tree, str):
        yield above, tree
    for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        yield from texts(child, (*above, key))


def test_no_name_id_or_code_of_any_event_can_be_a_sentence(site, lab, research, launches, deploy):
    pod = site.hyperpod("train")
    job = site.batch.queue("genomics", [site.batch.environment("spot")]).job()
    originals = [
        *(events.launch_failure(site, call, **request) for _, request in launches.values() for call in OPERATIONS),
        events.pcs_call(research.batch, "UpdateQueue", error="ConflictException"),
        events.pcs_call(research.batch, "TagResource", error="ServiceQuotaExceededException"),
        events.stack_status(lab.stack),
        events.alarm_state(site, lab.set_alarm()),
        events.job_state(job),
        events.hyperpod_node_health(pod, pod.nodes["workers"][0]),
        events.hyperpod_event(pod, "A script failed", group="workers"),
    ]
    services_own_words = ("errorMessage", "FailureMessage", "HealthStatusReason", "Description")
    stack = deploy("notifications: {failed_jobs: {at_least: 1}}")
    stack.run()
    stack.wait(60)

    altered = []
    for original in originals:
        for path, text in texts(original["detail"]):
            if path[-1] not in services_own_words:
                event = copy.deepcopy(original)
                # Each is a failure of its own, so that none replaces another.
                event["detail"] |= {"eventID": str(len(altered)), "jobId": str(len(altered))}
                event["detail"].get("EventDetails", {})["EventId"] = str(len(altered))
                reduce(getitem, path[:-1], event["detail"])[path[-1]] = f"{text} {SENTENCE[:22]}"
                altered.append(event)
    stack.put(*altered)

    assert len({message.attributes["rule"] for message in stack.messages()}) >= 4
    assert not carries_the_callers_words(stack)
    assert "locked" not in repr([call.params for call in stack.aws.calls if call.service == "dynamodb"])

import boto3
import pytest

from hpc_warden_standin import events

HOME, SPOKE, DENIED, STRANGER = "123456789012", "111122223333", "444455556666", "777788889999"
REGIONS = ("us-east-1", "eu-west-1")
RULES = "regions: [us-east-1, eu-west-1]\ntags: {Owner: }\nclusters: [{queues: {batch: [new]}}]\n"
POLICY = f"{RULES}accounts: [{SPOKE}, {DENIED}]"


def estate(aws, accounts):
    places = {}
    for account in accounts:
        for region in REGIONS:
            cluster = aws.site(account, region).pcs("research", tags={"Owner": f"{account}-{region}"})
            group = cluster.group("new")
            places[account, region] = (
                group,
                group.launch()[0],
                cluster.queue("batch", [cluster.group("old", minimum=1)]),
            )
    return places


def deny(aws, monkeypatch, *roles):
    """STS refuses these roles, as it does those that do not exist."""
    fault = aws.fail("sts", "AssumeRole", "AccessDenied")
    monkeypatch.setattr(fault, "strikes", lambda call: any(role in call.params.get("RoleArn", "") for role in roles))


def test_three_accounts_in_two_regions_are_fixed_in_place_and_the_denied_one_is_one_finding(aws, deploy, monkeypatch):
    places = estate(aws, (HOME, SPOKE, DENIED, STRANGER))
    deny(aws, monkeypatch, DENIED)
    stack = deploy(POLICY)

    stack.run(4)

    for (account, region), (_, node, queue) in places.items():
        managed = account in (HOME, SPOKE)
        assert (node.tags.get("Owner"), queue.groups) == (
            (f"{account}-{region}", ["new"]) if managed else (None, ["old"])
        )
    assert [finding.account for finding in stack.findings("coverage.unread")] == [DENIED]
    told = sorted((message.attributes["kind"], message.attributes["account"]) for message in stack.messages())
    assert told == [*2 * [("change", SPOKE)], *2 * [("change", HOME)], ("opened", DENIED)]
    assert [(gap.account, gap.section) for gap in stack.report().unread] == [(DENIED, "account")]


def test_an_account_that_becomes_unreachable_is_one_finding_and_keeps_its_others(aws, deploy, monkeypatch):
    estate(aws, [SPOKE])
    stack = deploy(POLICY, duties=[])
    stack.run()
    before = stack.findings()
    deny(aws, monkeypatch, SPOKE)

    stack.tick(60)

    assert [finding.cluster for finding in stack.findings() if finding not in before] == [SPOKE]
    assert len(stack.findings()) == len(before) + 1


def test_a_spoke_that_has_not_turned_a_duty_on_is_only_observed(aws, deploy, monkeypatch):
    group, node, queue = estate(aws, [SPOKE])[SPOKE, "eu-west-1"]
    deny(aws, monkeypatch, f"{SPOKE}:role/hpc-warden-tags")
    stack = deploy(POLICY)

    stack.put(events.instance_state(group.launch()[0], "running"))
    stack.run(4)

    assert (node.tags.get("Owner"), queue.groups) == (None, ["new"])
    assert [message.attributes["kind"] for message in stack.messages()] == ["change", "change"]
    assert stack.dead_letters == []


def test_events_count_only_from_managed_accounts(aws, deploy):
    places = estate(aws, (SPOKE, STRANGER))
    stack = deploy(POLICY)
    (_, ours, _), (_, theirs, queue) = places[SPOKE, "eu-west-1"], places[STRANGER, "eu-west-1"]

    stack.put(
        *(events.instance_state(node, "running") for node in (ours, theirs)), events.pcs_call(queue, "UpdateQueue")
    )

    assert (ours.tags.get("Owner"), theirs.tags.get("Owner")) == (f"{SPOKE}-eu-west-1", None)
    assert not any(STRANGER in (call.account, *call.params.get("RoleArn", "").split(":")) for call in aws.calls)


def test_an_account_taken_out_of_the_policy_is_let_go_without_a_false_recovery(aws, deploy):
    estate(aws, [SPOKE])[SPOKE, "us-east-1"][0].set_status("UPDATE_FAILED")
    stack = deploy(POLICY, duties=[])
    stack.run()

    stack.redeploy(RULES)
    stack.run()

    assert stack.report().clusters == stack.findings() == stack.estate_writes == []
    assert "no longer checks" in stack.messages()[-1].body


@pytest.fixture
def unit(site):
    """An organisational unit, and an account two levels down in it."""
    client = site.client("organizations")
    client.create_organization()
    root = client.list_roots()["Roots"][0]["Id"]
    top = client.create_organizational_unit(ParentId=root, Name="research")["OrganizationalUnit"]["Id"]
    inner = client.create_organizational_unit(ParentId=top, Name="physics")["OrganizationalUnit"]["Id"]
    account = client.create_account(AccountName="lab", Email="lab@example.com")["CreateAccountStatus"]["AccountId"]
    client.move_account(AccountId=account, SourceParentId=root, DestinationParentId=inner)
    return top, account


def test_units_are_expanded_and_a_failed_listing_drops_no_account(aws, unit, deploy, as_json):
    top, account = unit
    _, node, _ = estate(aws, [account])[account, "eu-west-1"]
    assert {change["account"] for change in as_json("plan", policy=f"{RULES}accounts: {top}").changes} == {account}
    stack = deploy(f"{RULES}accounts: {top}")

    stack.run()
    aws.fail("organizations", "*", "AccessDeniedException")
    stack.run(2)

    assert node.tags["Owner"] == f"{account}-eu-west-1"
    assert (len(stack.report().clusters), [gap.section for gap in stack.report().unread]) == (2, ["organization"])


def test_the_cli_scans_every_account_and_reports_the_gap(aws, as_json, monkeypatch):
    estate(aws, (HOME, SPOKE, DENIED))
    deny(aws, monkeypatch, DENIED)

    result = as_json("scan", "--role", "Auditor", policy=POLICY)

    drift = {(f["account"], f["region"]) for f in result.findings if f["rule"] == "mappings.drift"}
    assert drift == {(account, region) for account in (HOME, SPOKE) for region in REGIONS}
    assert (result.code, [gap["account"] for gap in result.unread]) == (3, [DENIED])
    assert {(call.account, call.role) for call in aws.calls} == {(HOME, None), (SPOKE, "Auditor")}


def test_govcloud_arns_work(aws, as_json):
    cluster = aws.site(SPOKE, "us-gov-west-1").pcs("research", tags={"Owner": "ana"})
    group = cluster.group("new")

    result = as_json("apply", "--yes", "--region", "us-gov-west-1", policy=POLICY)

    assert (result.code, group.tags["Owner"], cluster.mappings) == (0, "ana", {"batch": ["new"]})
    assert {call.params["RoleArn"].split(":")[1] for call in aws.calls if "RoleArn" in call.params} == {"aws-us-gov"}


def test_moving_from_ids_to_a_unit_lets_no_account_go(aws, unit, deploy):
    top, account = unit
    estate(aws, [account])[account, "us-east-1"][0].set_status("UPDATE_FAILED")
    stack = deploy(f"{RULES}accounts: {account}", duties=[])
    stack.run()
    stack.redeploy(f"{RULES}accounts: {top}", duties=[])
    aws.fail("organizations", "*", "AccessDeniedException", times=1)

    stack.run(3)

    assert [message.attributes["kind"] for message in stack.messages()] == ["opened"]


def test_connections_that_have_not_been_used_lately_are_closed(aws, as_json, monkeypatch):
    closed = []
    monkeypatch.setattr("hpc_warden.aws.clients._MOST_CONNECTIONS", 3)
    monkeypatch.setattr("botocore.client.BaseClient.close", lambda client: closed.append(client))
    aws.site().pcs("research").set_status("UPDATE_FAILED")

    found = as_json("scan")

    assert (found.rules, found.unread, len(closed) > 3) == ([("health.failed", "research")], [], True)


def test_more_accounts_make_no_more_clients_and_each_is_read_as_itself(aws, as_json, monkeypatch):
    accounts = [f"{100000000000 + n}" for n in range(12)]
    for account in accounts:
        aws.site(account).pcs(f"of-{account}").set_status("UPDATE_FAILED")
    made, make = [], boto3.Session.client
    monkeypatch.setattr(boto3.Session, "client", lambda *given, **named: made.append(given) or make(*given, **named))

    as_json("scan", policy=f"accounts: {accounts[0]}")
    for_one = len(made)
    found = as_json("scan", policy=f"accounts: {accounts}")

    assert len(made) == 2 * for_one
    failed = [(each["account"], each["cluster"]) for each in found.findings if each["rule"] == "health.failed"]
    assert sorted(failed) == [(account, f"of-{account}") for account in accounts]


@pytest.mark.parametrize("code", ["RegionDisabledException", "AccessDenied", "InvalidClientTokenId"])
@pytest.mark.parametrize("refusing", ["us-east-1", "eu-west-1"])
def test_a_spoke_is_read_and_fixed_although_sts_refuses_in_its_region_or_the_hubs(
    aws, deploy, monkeypatch, refusing, code
):
    node = aws.site(SPOKE, "eu-west-1").pcs("research", tags={"Owner": "lab"}).group("cpu").launch()[0]
    fault = aws.fail("sts", "AssumeRole", code)
    monkeypatch.setattr(
        fault, "strikes", lambda call: call.region == refusing and SPOKE in call.params.get("RoleArn", "")
    )
    stack = deploy(f"regions: [eu-west-1]\naccounts: {SPOKE}\ntags: {{Owner: }}")

    stack.run(2)

    assert (node.tags.get("Owner"), stack.report().unread) == ("lab", [])
    assert next(call for call in aws.calls if SPOKE in call.params.get("RoleArn", "")).region == "eu-west-1"


def test_a_throttled_sts_is_not_taken_for_a_denial_in_another_region(aws, deploy):
    node = aws.site(SPOKE, "eu-west-1").pcs("research", tags={"Owner": "lab"}).group("cpu").launch()[0]
    stack = deploy(f"regions: [eu-west-1]\naccounts: {SPOKE}\ntags: {{Owner: }}")
    faults = [aws.fail("sts", "*", "Throttling", region="eu-west-1"), aws.fail("sts", "*", "AccessDenied")]
    stack.put(events.instance_state(node))
    for fault in faults:
        aws.gateway.faults.remove(fault)

    # With no sweep, only the event's own retry can tag it.
    stack.deliver("tagger", [record for _, record in stack._retries])

    assert node.tags.get("Owner") == "lab"

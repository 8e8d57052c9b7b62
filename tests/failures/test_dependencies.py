"""What launches need, on each platform: what is lost, and what only looks lost."""

from types import SimpleNamespace

import pytest

from hpc_warden.text import moment
from tests.remedies.commands import aws_call, commands
from tests.stored import stored_findings

DAY = 86400
SUBNET, GROUP = "subnet-0123456789abcdef0", "sg-0123456789abcdef0"


def targeting(reservation):
    return {"CapacityReservationTarget": {"CapacityReservationId": reservation}}


def in_template(kind, id_):
    return {
        "security group": {"SecurityGroupIds": [id_]},
        "key pair": {"KeyName": id_},
        "placement group": {"Placement": {"GroupName": id_}},
        "capacity reservation": {"CapacityReservationSpecification": targeting(id_)},
        "KMS key": {"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"KmsKeyId": id_}}]},
    }[kind]


def in_config(kind, id_):
    return {
        "subnet": {"Networking": {"SubnetIds": [id_]}},
        "security group": {"Networking": {"AdditionalSecurityGroups": [id_]}},
        "placement group": {"Networking": {"PlacementGroup": {"Enabled": True, "Name": id_}}},
        "instance profile": {"Iam": {"InstanceProfile": id_}},
        "role": {"Iam": {"InstanceRole": id_}},
        "key pair": {"Ssh": {"KeyName": id_}},
        "capacity reservation": targeting(id_),
    }[kind]


def on_pcs(site, kind, id_):
    group = site.pcs("research").group("cpu")
    own = {"subnet": {"subnetIds": [id_]}, "instance profile": {"iamInstanceProfileArn": id_}}
    if kind in own:
        group.record.update(own[kind])
    else:
        group.template.update(in_template(kind, id_))
    return "cpu"


def on_queue(site, kind, id_):
    lab = site.parallelcluster("lab")
    lab.config["Scheduling"]["SlurmQueues"][0].update(in_config(kind, id_))
    lab.update_config(lab.config)
    return "batch/cpu"


def on_login_pool(site, kind, id_):
    lab = site.parallelcluster("lab", login_nodes=1)
    lab.config["LoginNodes"]["Pools"][0].update(in_config(kind, id_))
    lab.update_config(lab.config)
    return "login pool login"


def on_batch(site, kind, id_):
    environment = site.batch.environment("cpu", service_role=id_ if kind == "role" else None)
    resources = environment.record["computeResources"]
    own = {
        "subnet": {"subnets": [id_]},
        "security group": {"securityGroupIds": [id_]},
        "instance profile": {"instanceRole": id_},
        "key pair": {"ec2KeyPair": id_},
        "placement group": {"placementGroup": id_},
        "role": {},
    }
    if kind in own:
        resources.update(own[kind])
    else:
        site.services.ec2.add_template("nodes", in_template(kind, id_))
        resources["launchTemplate"] = {"launchTemplateName": "nodes", "version": "1"}
    return "cpu"


def on_hyperpod(site, kind, id_):
    ec2 = site.services.ec2
    members = {
        "subnet": {"OverrideVpcConfig": {"Subnets": [id_], "SecurityGroupIds": [ec2.security_group]}},
        "security group": {"OverrideVpcConfig": {"Subnets": [ec2.subnet], "SecurityGroupIds": [id_]}},
        "role": {"ExecutionRole": id_},
        "KMS key": {"InstanceStorageConfigs": [{"EbsVolumeConfig": {"VolumeKmsKeyId": id_}}]},
        "training plan": {"TrainingPlanArn": id_, "TrainingPlanStatus": "Active"},
    }
    site.hyperpod("train").set_group("workers", **members[kind])
    return "workers"


def make(site, kind):
    """Its id, and a function that loses it."""
    ec2, iam = site.services.ec2, site.client("iam")

    def remove_named(name):
        ec2.remove(next(id_ for id_, record in ec2.records.items() if name in record.values()))

    create, lose = {
        "subnet": (ec2.add_subnet, ec2.remove),
        "security group": (site.security_group, ec2.remove),
        "key pair": (site.key_pair, remove_named),
        "placement group": (site.placement_group, remove_named),
        "capacity reservation": (site.reservation, lambda id_: ec2.records[id_].update(State="cancelled")),
        "KMS key": (site.kms_key, lambda id_: site.client("kms").disable_key(KeyId=id_)),
        "role": (lambda: site.role("nodes"), lambda _: iam.delete_role(RoleName="nodes")),
        "training plan": (site.training_plan, lambda _: site.services.sagemaker.plans.clear()),
        "instance profile": (
            lambda: site.instance_profile("nodes"),
            lambda _: iam.remove_role_from_instance_profile(InstanceProfileName="nodes", RoleName="nodes"),
        ),
    }[kind]
    id_ = create()
    return id_, lambda: lose(id_)


_NETWORK = ("subnet", "security group")
_EC2 = (*_NETWORK, "instance profile", "placement group", "capacity reservation")
CASES = {
    on_pcs: (*_EC2, "key pair", "KMS key"),
    on_queue: (*_EC2, "role"),
    on_login_pool: (*_NETWORK, "instance profile", "role", "key pair"),
    on_batch: (*_EC2, "key pair", "KMS key", "role"),
    on_hyperpod: (*_NETWORK, "role", "KMS key", "training plan"),
}


@pytest.fixture
def scan(as_json):
    def run(policy=None):
        result = as_json("scan", policy=policy)
        assert result.unread == []
        return [SimpleNamespace(**each) for each in result.findings if each["rule"] == "health.dependency"]

    return run


def graded(findings):
    return sorted((each.resource, each.severity) for each in findings)


def told(stack):
    """What was sent of this rule: opened, changed or closed."""
    sent = [message.attributes for message in stack.messages()]
    return [each["kind"] for each in sent if each.get("rule") == "health.dependency"]


def endings(stack):
    records = [each for each in stored_findings(stack.store) if each.finding.rule == "health.dependency"]
    return sorted(record.ending or "open" for record in records)


@pytest.mark.parametrize(("use", "kind"), [(use, kind) for use, kinds in CASES.items() for kind in kinds])
def test_a_thing_that_launches_need_is_critical_once_it_is_lost(site, scan, use, kind):
    id_, lose = make(site, kind)
    resource = use(site, kind, id_)
    assert scan() == []

    lose()

    [finding] = scan()
    assert (finding.resource, finding.severity) == (resource, "critical")
    assert f"cannot start nodes: {kind}" in finding.summary
    assert id_.rpartition("/")[2] in finding.summary


def test_a_compute_resource_that_targets_an_expired_reservation_is_announced_and_recovers(site, deploy):
    expired = site.reservation("expired", starts_in=-9 * DAY, ends_in=-DAY)
    lab = site.parallelcluster("lab", queues={"gpu": {"p5": targeting(expired), "other": "c7i.large"}})
    stack = deploy()
    stack.run(2)
    [finding] = stack.findings("health.dependency")
    assert (finding.resource, finding.headline) == ("gpu/p5", "compute resource gpu/p5 cannot start nodes")
    assert moment(finding.began_at) == "2027-01-03 12:00 UTC"
    assert "CapacityReservationTarget/CapacityReservationId of compute resource gpu/p5" in finding.remedy

    lab.config["Scheduling"]["SlurmQueues"][0]["ComputeResources"][0].update(targeting(site.reservation()))
    lab.update_config(lab.config)
    stack.run(2)

    assert (endings(stack), told(stack)) == (["recovered"], ["opened", "closed"])


@pytest.mark.parametrize(("name", "resource"), [("lab-batch-cpu", "batch/cpu"), ("lab-login", "login pool login")])
def test_a_parallelclusters_own_template_is_critical_and_an_update_does_not_hide_that(site, deploy, name, resource):
    lab, stack = site.parallelcluster("lab", login_nodes=1), deploy()
    site.client("ec2").delete_launch_template(LaunchTemplateId=site.services.ec2.template_named(name))
    stack.run(2)
    lab.set_status("UPDATE_IN_PROGRESS")
    stack.run(2)

    [finding] = stack.findings("health.dependency")
    assert (finding.resource, finding.severity, told(stack)) == (resource, "critical", ["opened"])
    assert f"rename {resource}" in finding.remedy


def test_a_template_is_not_missed_during_an_update_or_on_a_release_that_names_it_otherwise(site, scan):
    site.parallelcluster("busy").set_status("UPDATE_IN_PROGRESS")
    site.parallelcluster("old", version="3.2.1")
    for name in ("busy-batch-cpu", "old-batch-cpu"):
        site.services.ec2.remove(site.services.ec2.template_named(name))

    assert scan() == []


def test_the_security_group_and_profile_that_parallelcluster_made_are_checked(site, scan):
    site.parallelcluster("lab")
    ec2 = site.services.ec2
    ec2.template_versions[ec2.template_named("lab-batch-cpu")][-1]["IamInstanceProfile"] = {"Name": "lab-compute"}
    ec2.remove(ec2.security_group)

    remedies = [each.remedy for each in scan() if (each.resource, each.severity) == ("batch/cpu", "critical")]

    assert len(remedies) == 2
    for setting in ("Networking/SecurityGroups", "Iam/InstanceProfile"):
        assert any(f"set {setting} of queue batch" in remedy for remedy in remedies)


def test_a_compute_resources_own_target_takes_the_place_of_its_queues(site, scan):
    pooled = {"CapacityReservationTarget": {"CapacityReservationResourceGroupArn": "arn:aws:resource-groups:::group/a"}}
    resources = {"inherits": "c7i.large", "own": targeting(site.reservation()), "pooled": pooled}
    lab = site.parallelcluster("lab", queues={"gpu": resources})
    lab.config["Scheduling"]["SlurmQueues"][0].update(targeting("cr-0123456789abcdef0"))
    lab.update_config(lab.config)

    assert graded(scan()) == [("gpu/inherits", "critical")]


@pytest.mark.parametrize(
    ("state", "starts_in", "severity"),
    [
        *((state, -DAY, "critical") for state in ("expired", "cancelled", "failed", "payment-failed", "unsupported")),
        *((state, DAY, "info") for state in ("scheduled", "assessing", "payment-pending")),
        ("pending", -3500, "info"),
        ("delayed", -3700, "warning"),
        ("unavailable", -DAY, "critical"),
    ],
)
def test_a_reservation_is_judged_by_its_state_and_start(site, scan, state, starts_in, severity):
    on_pcs(site, "capacity reservation", site.reservation(state, starts_in=starts_in))

    assert graded(scan()) == [("cpu", severity)]


def test_what_is_not_meant_to_launch_is_only_info(site, scan):
    site.pcs("research").group("parked", maximum=0, security_groups=[GROUP])
    site.batch.environment("disabled", state="DISABLED").record["computeResources"]["subnets"] = [SUBNET]
    site.hyperpod("train").group("empty", 0, ExecutionRole=site.place.arn("iam", "role/gone"))
    site.parallelcluster("lab", fleet="STOPPED", queues={"gpu": {"p5": targeting(site.reservation("expired"))}})

    assert graded(scan()) == [(name, "info") for name in ("disabled", "empty", "gpu/p5", "parked")]


def test_a_stopped_fleet_that_cannot_be_read_pages_nobody(aws, site, deploy):
    site.parallelcluster("lab", fleet="STOPPED", queues={"gpu": {"p5": targeting(site.reservation("expired"))}})
    stack = deploy()
    stack.run()
    site.client("dynamodb").delete_table(TableName="parallelcluster-lab")
    stack.run(2)

    assert (graded(stack.findings("health.dependency")), told(stack)) == ([("gpu/p5", "info")], [])


@pytest.mark.parametrize(
    ("subnets", "severities"),
    [
        (["gone", "free"], ["warning"]),
        (["full", "free"], ["info"]),
        (["full"], ["warning"]),
        (["gone", "full"], ["critical", "warning"]),
        (["ipv6"], []),
    ],
)
def test_a_launch_needs_only_one_subnet(site, scan, subnets, severities):
    ec2 = site.services.ec2
    ids = {"gone": SUBNET, "free": ec2.add_subnet(free=1), "full": ec2.add_subnet(0), "ipv6": ec2.add_subnet(0)}
    ec2.records[ids["ipv6"]]["Ipv6Native"] = True
    site.pcs("research").group("cpu").record["subnetIds"] = [ids[each] for each in subnets]

    assert sorted(each.severity for each in scan()) == severities


def test_a_pcs_groups_deleted_template_version_is_a_warning(site, scan):
    group, ec2 = site.pcs("research").group("cpu"), site.services.ec2
    template = group.record["customLaunchTemplate"]
    ec2.template_versions[template["id"]].append(group.template)
    template["version"] = "2"
    site.client("ec2").delete_launch_template_versions(LaunchTemplateId=template["id"], Versions=["2"])

    [finding] = scan()

    assert finding.severity == "warning"
    assert "Launches go on" in finding.summary


def test_deleting_a_template_closes_no_finding_about_what_it_named(site, deploy):
    group = site.pcs("research").group("gpu", security_groups=[GROUP], capacity_block=site.capacity_block("expired"))
    stack = deploy()
    stack.run(2)

    site.client("ec2").delete_launch_template(LaunchTemplateId=group.record["customLaunchTemplate"]["id"])
    stack.run(2)
    assert endings(stack) == ["open"] * 3

    group.record["customLaunchTemplate"]["id"] = site.services.ec2.add_template("new", {})
    stack.run(2)
    assert endings(stack) == ["recovered"] * 3


def test_one_of_two_losses_that_is_mended_is_not_a_recovery(site, deploy):
    group = site.pcs("research").group("cpu", managed=True, security_groups=[GROUP])
    group.record["subnetIds"] = [SUBNET]
    stack = deploy()
    stack.run(2)

    group.record["subnetIds"] = [site.services.ec2.subnet]
    stack.run(2)

    assert endings(stack) == ["open", "superseded"]


def test_an_expired_block_is_not_told_again_once_the_next_is_booked(site, deploy):
    group = site.pcs("research").group("gpu", capacity_block=site.capacity_block("expired"))
    stack = deploy()
    stack.run(2)

    group.template.update(in_template("capacity reservation", site.capacity_block("scheduled", ends_in=9 * DAY)))
    stack.run(2)

    assert (graded(stack.findings("health.dependency")), told(stack)) == ([("gpu", "info")], ["opened", "closed"])


def test_a_groups_own_settings_take_the_place_of_its_templates(site, scan):
    group = site.pcs("research").group("cpu", security_groups=[GROUP])
    group.template["KeyName"] = "gone"
    group.record.update(securityGroupIds=[site.security_group()], sshKeyName=site.key_pair())

    assert scan() == []


@pytest.mark.parametrize(("version", "severity"), [("1", "critical"), ("$Latest", "warning"), (None, "warning")])
def test_batch_may_not_have_taken_up_a_templates_moving_version(site, scan, version, severity):
    template = site.services.ec2.add_template("nodes", {"KeyName": "gone"})
    resources = site.batch.environment("cpu").record["computeResources"]
    resources["launchTemplate"] = {"launchTemplateId": template, "version": version}

    assert graded(scan()) == [("cpu", severity)]


def test_a_batch_environments_deleted_template_or_override_is_a_warning(site, scan):
    kept = {"launchTemplateId": site.services.ec2.add_template("nodes", {})}
    gone = {"launchTemplateName": "gone", "targetInstanceTypes": ["c7i"]}
    site.batch.environment("plain").record["computeResources"]["launchTemplate"] = {"launchTemplateName": "gone"}
    site.batch.environment("mixed").record["computeResources"]["launchTemplate"] = kept | {"overrides": [gone]}

    assert graded(scan()) == [("mixed", "warning"), ("plain", "warning")]


def test_what_another_account_or_aws_owns_is_not_asked_for(aws, site, scan):
    keys = ["arn:aws:kms:us-east-1:444455556666:key/1234abcd-12ab-34cd-56ef-1234567890ab", "alias/aws/ebs"]
    site.pcs("research").group("cpu").template["BlockDeviceMappings"] = [{"Ebs": {"KmsKeyId": key}} for key in keys]

    assert scan() == []
    assert [call for call in aws.calls if call.service == "kms"] == []


def test_a_shared_placement_group_is_found_by_its_id(site, scan):
    ec2 = site.services.ec2
    shared = ec2.add("pg", "GroupId", {"GroupName": "theirs", "State": "available"})
    site.pcs("research").group("cpu").template["Placement"] = {"GroupId": shared}
    assert scan() == []

    ec2.remove(shared)

    assert graded(scan()) == [("cpu", "critical")]


def test_a_denied_lookup_keeps_its_own_findings_and_holds_up_no_other(aws, site, deploy):
    cluster = site.pcs("research")
    mended = cluster.group("mended", managed=True, security_groups=[GROUP])
    cluster.group("unseen").record["subnetIds"] = [SUBNET]
    stack = deploy()
    stack.run(2)

    aws.fail("ec2", "DescribeSubnets", "UnauthorizedOperation")
    mended.record["securityGroupIds"] = [cluster.security_group]
    stack.run(2)

    assert graded(stack.findings("health.dependency")) == [("unseen", "critical")]
    assert endings(stack) == ["open", "recovered"]
    assert [each.section for each in stack.report().unread] == ["subnets"]


def test_ten_groups_take_one_call_for_each_kind_that_they_name(aws, site, scan):
    cluster = site.pcs("research")
    for number in range(10):
        group = cluster.group(f"cpu{number}", security_groups=[site.security_group()])
        group.template.update(in_template("capacity reservation", site.reservation()))
        group.record["subnetIds"] = [site.services.ec2.add_subnet()]
    assert scan() == []

    # The account's pass also lists every reservation, to find those that are unused, and names none.
    listings = [c for c in aws.calls if c.operation == "DescribeCapacityReservations" and "cr-" not in str(c.params)]
    calls = [call.operation for call in aws.calls if call not in listings[:1]]
    once = ("DescribeSubnets", "DescribeSecurityGroups", "DescribeCapacityReservations", "GetInstanceProfile")
    assert [calls.count(name) for name in once] == [1] * len(once)
    assert not {"DescribeKeyPairs", "DescribePlacementGroups", "DescribeKey", "GetRole"} & set(calls)


def test_reservations_on_a_later_page_are_not_gone(site, scan):
    site.parallelcluster("lab", queues={"gpu": {name: targeting(site.reservation()) for name in "abc"}})
    site.place.switches.largest_page = 1

    assert scan() == []


@pytest.mark.parametrize("lost", ["cr-0123456789abcdef0", "cr-0123456789abcdef"], ids=["unknown", "mistyped"])
def test_one_reservation_that_is_gone_does_not_condemn_the_others(site, scan, lost):
    resources = {"kept": targeting(site.reservation()), "lost": targeting(lost)}
    site.parallelcluster("lab", queues={"gpu": resources})

    assert graded(scan()) == [("gpu/lost", "critical")]


def test_a_new_launch_template_keeps_the_way_that_eks_nodes_start(site, scan):
    template = site.services.ec2.add_template("nodes", {"KeyName": "gone"})
    named = {"launchTemplateId": template, "version": "1", "userdataType": "EKS_NODEADM"}
    site.batch.environment("cpu", kind="EKS").record["computeResources"]["launchTemplate"] = named

    [update] = [each for each in commands(scan()[0].remedy, "aws") if "update-compute-environment" in each]

    assert "EKS_NODEADM" in update


def test_a_subnet_is_replaced_and_the_others_kept(site, scan):
    kept = site.services.ec2.subnet
    site.pcs("research").group("cpu").record["subnetIds"] = [kept, SUBNET]

    [command] = commands(scan()[0].remedy, "aws")

    assert (kept in command, SUBNET in command, '"${subnet:?}"' in command) == (True, False, True)


def test_a_key_that_is_scheduled_for_deletion_stops_launches_now_and_its_remedy_revives_it(site, scan):
    key, kms = site.kms_key(), site.client("kms")
    kms.create_alias(AliasName="alias/nodes", TargetKeyId=key)
    on_pcs(site, "KMS key", "alias/nodes")
    kms.schedule_key_deletion(KeyId=key, PendingWindowInDays=7)

    [finding] = scan()
    assert (finding.severity, "scheduled for deletion at 2027-01-11" in finding.summary) == ("critical", True)
    for command in commands(finding.remedy, "aws"):
        call = aws_call(command)
        assert call.params == {"KeyId": key}
        getattr(kms, command.split()[2].replace("-", "_"))(**call.params)

    assert scan() == []


def test_a_disabled_key_of_shared_storage_is_the_clusters_warning(site, scan):
    key, lose = make(site, "KMS key")
    site.parallelcluster("lab", config={"SharedStorage": [{"Name": "home", "EfsSettings": {"KmsKeyId": key}}]})
    lose()

    assert graded(scan()) == [("lab", "warning")]


@pytest.mark.parametrize("use", [on_pcs, on_queue, on_batch])
def test_a_reservations_end_is_a_warning_from_warn_days_ahead(site, scan, use):
    resource = use(site, "capacity reservation", site.reservation(ends_in=30.5 * DAY))

    assert scan("versions: {warn_days: 30}") == []
    assert graded(scan("versions: {warn_days: 31}")) == [(resource, "warning")]


@pytest.mark.parametrize(("left", "severity"), [(5.3, "info"), (5.2, "warning")])
def test_a_blocks_end_is_no_news_in_the_first_quarter_of_its_week(site, scan, left, severity):
    site.pcs("research").group("gpu", capacity_block=site.capacity_block(ends_in=left * DAY))

    assert graded(scan()) == [("gpu", severity)]


def test_an_end_is_sent_only_in_its_last_day_and_again_when_it_has_come(site, deploy):
    on_queue(site, "capacity reservation", site.reservation(ends_in=DAY + 3600))
    stack = deploy()
    stack.run(2)
    assert (endings(stack), told(stack)) == (["open"], [])

    stack.tick(60)
    assert (endings(stack), told(stack)) == (["open", "superseded"], ["opened"])

    stack.tick(24 * 60)
    assert graded(stack.findings("health.dependency")) == [("batch/cpu", "critical")]
    assert told(stack) == ["opened", "changed"]


def test_an_extension_ends_the_last_days_warning(site, deploy):
    block, longer = site.capacity_block(ends_in=DAY / 2), site.capacity_block(ends_in=3 * DAY)
    site.pcs("research").group("gpu", capacity_block=block)
    stack, records = deploy(), site.services.ec2.records
    stack.run(2)

    records[block]["EndDate"] = records[longer]["EndDate"]
    stack.run(2)

    assert (endings(stack), told(stack)) == (["open", "recovered"], ["opened", "closed"])


def test_a_training_plan_warns_of_its_end_and_does_not_recover_by_expiring(site, deploy):
    pod = site.hyperpod("train")
    pod.set_group("workers", TrainingPlanArn=site.training_plan(ends_in=DAY / 2), TrainingPlanStatus="Active")
    stack = deploy()
    stack.run(2)
    assert told(stack) == ["opened"]

    [plan] = site.services.sagemaker.plans.values()
    plan["Status"] = "Expired"
    pod.set_group("workers", TrainingPlanStatus="Expired")
    stack.run(2)

    assert [each.rule for each in stack.findings("health")] == ["health.degraded"]
    assert endings(stack) == ["superseded"]


def test_a_munge_key_that_is_scheduled_for_deletion_is_sent_in_its_last_day(site, deploy):
    secrets, lab = site.client("secretsmanager"), site.parallelcluster("lab")
    arn = secrets.create_secret(Name="munge", SecretString="key")["ARN"]
    lab.config["Scheduling"]["SlurmSettings"] = {"MungeKeySecretArn": arn}
    lab.config["DirectoryService"] = {"PasswordSecretArn": site.place.arn("ssm", "parameter/password")}
    lab.update_config(lab.config)
    secrets.delete_secret(SecretId=arn, RecoveryWindowInDays=7)
    stack = deploy()
    stack.run(2)
    [finding] = stack.findings("health.dependency")
    assert (finding.resource, finding.severity, told(stack)) == ("lab", "warning", [])
    assert f"restore-secret --secret-id {arn}" in finding.remedy

    stack.tick(6 * 24 * 60)

    assert len(told(stack)) == 1


def test_a_launch_failure_names_what_is_lost(site, as_json):
    group = site.pcs("research").group("cpu", security_groups=[GROUP])
    group.log_scaling("LAUNCH_FAILED", "LAUNCH_ERROR")

    [summary] = [each["summary"] for each in as_json("scan").findings if each["rule"] == "health.launch-failures"]

    assert f"It depends on security group {GROUP}, which is gone." in summary

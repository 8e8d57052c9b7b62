"""The steps that `upgrade` writes for a ParallelCluster, and what it does with a live one's storage."""

import json
import re
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.remedies import commands
from tests.upgrade.parallelclusters import (
    MESSY,
    PLAIN,
    RETAINED,
    converted,
    plus,
    schema_errors,
    upgraded,
    with_storage,
)


def settings_of(config):
    return {each["Name"]: each[f"{each['StorageType']}Settings"] for each in config["SharedStorage"]}


def section(result, title):
    return re.search(rf"^## \d+\. {title}.*?(?=^## |\Z)", result.runbook, re.DOTALL | re.MULTILINE)[0]


def test_each_thing_that_deletion_destroys_is_named_with_its_id_and_size(aws, site, cli):
    cluster = with_storage(site, "lab", "3.7.2", MESSY.replace("  Ssh: &ssh", "  SharedStorageType: Efs\n  Ssh: &ssh"))
    ids = {name: "`, `".join(each) for name, each in cluster.ids.items()}
    aws.calls.clear()

    result = upgraded(cli, "lab")

    for line in (
        f"Lustre file system `scratch` at `/scratch`: `{ids['scratch']}`, 2,400 GiB",
        f"EFS file system `projects` at `/projects`: `{ids['projects']}`, under 1 GiB used",
        f"EBS volume `apps` at `/apps`: `{ids['apps']}`, 500 GiB",
        f"RAID array `fast` at `/fast`: `{ids['fast']}`, 200 GiB in all",
        f"internal EFS file system, which holds `/home`: `{ids['internal_pcluster_shared']}`",
        f"root volume: `{cluster.head.volume}`, 40 GiB",
    ):
        assert line in section(result, "Delete the old cluster")
    assert result.runbook.count("`reference`") == 1
    assert "What survives it: Lustre file system `reference`." in result.runbook
    assert (result.code, result.guide.unread, aws.writes) == (0, [], [])


def test_the_steps_come_in_an_order_that_loses_nothing(site, cli):
    with_storage(site, "lab", "3.7.2", MESSY)

    assert upgraded(cli, "lab").titles == [
        "Save the old config",
        "Retain the storage that you want to keep",
        "Rebuild the custom AMIs",
        "Prepare for Amazon Linux 2023",
        "Settle the new config",
        "Check the new config",
        "Let the old cluster's jobs end",
        "Copy what cannot be reattached",
        "Hand over the accounting database",
        "Detach the volumes from the old head node",
        "Create the new cluster",
        "Move the work",
        "Delete the old cluster",
    ]


def test_a_plain_cluster_hears_of_nothing_that_it_does_not_have(site, cli):
    with_storage(site, "lab", "3.15.0", PLAIN)

    result = upgraded(cli, "lab")

    absent = r"Lustre|EFS|EBS|RAID|[Rr]etain|accounting|slurmdbd|AMI|script|GPU|memory|login|Terraform|default|pause"
    assert re.findall(absent, result.runbook) == []
    assert result.titles.index("Create the new cluster") < result.titles.index("Let the old cluster's jobs end")
    assert "`/home`" in section(result, "Copy")
    assert result.decisions == []


def test_storage_is_named_by_id_only_once_the_old_cluster_retains_it(site, cli):
    cluster = with_storage(site, "lab", "3.14.0", MESSY)
    before = upgraded(cli, "lab")
    cluster.upload_config(RETAINED)
    rolled_back = upgraded(cli, "lab")
    cluster.update_config(RETAINED)

    after = upgraded(cli, "lab")

    assert settings_of(before.config) == settings_of(rolled_back.config) == settings_of(yaml.safe_load(MESSY))
    assert settings_of(after.config) == settings_of(before.config) | {
        "scratch": {"FileSystemId": cluster.ids["scratch"][0]},
        "projects": {"FileSystemId": cluster.ids["projects"][0], "EncryptionInTransit": True},
        "apps": {"VolumeId": cluster.ids["apps"][0]},
    }
    groups = [cluster.groups["scratch"], cluster.groups["projects"]]
    for nodes in (after.config["HeadNode"], *after.config["Scheduling"]["SlurmQueues"]):
        assert nodes["Networking"]["AdditionalSecurityGroups"] == groups
    assert after.config["LoginNodes"]["Pools"][0]["Networking"]["SecurityGroups"] == ["sg-12345678", *groups]
    assert "Networking: *net" in after.text
    assert "Retain the storage" not in after.runbook
    assert converted(after.text).text == after.text


def test_volumes_that_share_their_settings_each_get_their_own_id(site, cli):
    text = plus("""
        SharedStorage:
          - {Name: a, MountDir: /home, StorageType: Ebs, EbsSettings: &kept {Size: 50, DeletionPolicy: Retain}}
          - {Name: b, MountDir: /b, StorageType: Ebs, EbsSettings: *kept}
    """)
    cluster = with_storage(site, "lab", "3.14.0", text)

    result = upgraded(cli, "lab")

    assert settings_of(result.config) == {name: {"VolumeId": id_} for name, [id_] in cluster.ids.items()}
    assert "`/home`" not in result.runbook


@commands.needs_pcluster
def test_the_real_schema_accepts_storage_that_is_named_by_id(site, cli):
    with_storage(site, "block", "3.14.0", RETAINED)
    with_storage(site, "json", "3.14.0", json.dumps(yaml.safe_load(RETAINED), indent=1))
    # moto's ids are of the short kind, which Lustre never had.
    texts = {
        name: re.sub(r"fs-(\w{8})\b", r"fs-\g<1>000000000", upgraded(cli, name).text) for name in ("block", "json")
    }

    assert schema_errors(texts) == {}


def test_before_3_3_file_systems_are_copied_and_volumes_are_retained(site, cli):
    text = plus("""
        SharedStorage:
          - {Name: theirs, MountDir: /theirs, StorageType: Ebs, EbsSettings: {VolumeId: vol-12345678}}
          - {Name: ours, MountDir: /ours, StorageType: Ebs}
          - {Name: scratch, MountDir: /scratch, StorageType: FsxLustre, FsxLustreSettings: {StorageCapacity: 1200}}
    """)
    cluster = with_storage(site, "lab", "3.2.1", text)

    result = upgraded(cli, "lab")

    assert "`ours`" in section(result, "Retain") and "scratch" not in section(result, "Retain")
    assert "`scratch`: 3.2.1 cannot retain it" in section(result, "Copy")
    assert f"`ours` at `/ours`: `{cluster.ids['ours'][0]}`, 35 GiB" in result.runbook
    assert cluster.ids["scratch"][0] not in result.text
    assert "can replace the Lustre file system" in result.runbook
    assert "--volume-id vol-12345678 " in section(result, "Detach")


@pytest.mark.parametrize("trouble", ["denied", "updating"])
def test_while_what_the_stack_holds_is_in_doubt_nothing_is_named_by_id_or_deleted(aws, site, cli, trouble):
    cluster = with_storage(site, "lab", "3.14.0", RETAINED)
    if trouble == "denied":
        aws.fail("cloudformation", "ListStackResources", "AccessDenied")
    else:
        cluster.set_status("UPDATE_IN_PROGRESS")

    result = upgraded(cli, "lab")

    assert settings_of(result.config) == settings_of(yaml.safe_load(RETAINED))
    assert result.guide.steps[-1]["state"] == "blocked"
    assert "delete-stack" not in result.runbook
    assert bool(result.guide.unread) == (trouble == "denied")


def test_a_size_that_cannot_be_read_is_said_to_be_so(aws, site, cli):
    cluster = with_storage(site, "lab", "3.14.0", MESSY)
    aws.fail("fsx", "DescribeFileSystems", "AccessDeniedException")

    result = upgraded(cli, "lab")

    assert f"`{cluster.ids['scratch'][0]}`, size not read" in result.runbook
    assert result.code != 0 and "the size of Lustre file system scratch" in result.guide.unread[0]


def test_a_config_that_cannot_be_read_gives_no_steps(aws, site, cli):
    site.parallelcluster("lab", version="3.14.0")
    aws.fail("s3", "GetObject", "AccessDenied")

    guide = upgraded(cli, "lab").guide

    assert (guide.files, guide.steps, guide.is_done) == ([], [], False)
    assert "AccessDenied" in guide.unread[0] and "Do not delete" in guide.blockers[0]


def test_a_live_awsbatch_cluster_gets_steps_and_no_config(site, cli):
    site.parallelcluster("lab", version="3.15.0", config={"Scheduling": {"Scheduler": "awsbatch"}})

    result = upgraded(cli, "lab")

    assert result.text is None
    assert "removed the awsbatch scheduler" in result.guide.blockers[0]
    assert "Write the new config" in result.titles


@pytest.mark.parametrize(
    ("version", "hops"),
    [
        ("3.3.0", ["23.11", "24.11"]),
        ("3.6.1", ["24.11"]),
        ("3.12.0", ["24.11"]),
        ("3.13.0", []),
    ],
)
def test_an_old_database_goes_through_each_daemon_that_it_needs(version, hops):
    text = section(converted(MESSY, version, name="lab"), "Hand over")

    assert re.findall(r"Slurm (\S+) \(as in", text) == hops
    assert text.index("disable --now slurmdbd") < text.index("create-db-cluster-snapshot")


def test_an_external_daemon_is_upgraded_before_the_new_cluster_is_created():
    text = PLAIN.replace("  SlurmQueues:", "  SlurmSettings: {ExternalSlurmdbd: {Host: dbd}}\n  SlurmQueues:")

    titles = converted(text, "3.10.0").titles

    steps = ["Let the old cluster's jobs end", "Upgrade the accounting daemon", "Create the new cluster"]
    assert [title for title in titles if title in steps] == steps
    assert "accounting" not in converted(text, "3.15.0").runbook


@pytest.mark.parametrize(("nodes", "is_short"), [(35, False), (36, True)])
def test_a_head_node_with_too_little_memory_is_marked(site, cli, nodes, is_short):
    with_storage(site, "lab", "3.12.0", PLAIN.replace("m7i.4xlarge", "t3.small") + f"          MaxCount: {nodes}\n")

    result = upgraded(cli, "lab")

    assert ("and this one has 2" in result.runbook, bool(result.decisions)) == (is_short, is_short)


def test_amis_scripts_and_old_gpus_are_named_and_secrets_are_not(site, cli):
    with_storage(site, "lab", "3.7.2", MESSY)

    result = upgraded(cli, "lab")

    assert "`ami-0123456789abcdef0`, for the cluster" in section(result, "Rebuild")
    assert "`https://ours.s3.amazonaws.com/setup.sh`, for the head node" in section(result, "Prepare")
    assert "does not support `p3.2xlarge`" in section(result, "Settle")
    assert "hunter2" not in result.runbook + str(result.guide) + cli("upgrade", "lab").output


@pytest.mark.parametrize(
    ("tags", "words"),
    [({"parallelcluster:custom_resource": "cluster"}, "custom resource"), ({"ManagedBy": "terraform"}, "Terraform")],
)
def test_a_cluster_with_an_owner_is_changed_only_through_it(site, cli, tags, words):
    with_storage(site, "lab", "3.14.0", MESSY).stack.tags.update(tags)

    result = upgraded(cli, "lab")

    assert all(words in section(result, title) for title in ("Retain", "Create the new", "Delete"))
    assert not re.search("update-cluster|delete-stack", result.runbook)


@commands.needs_pcluster
def test_every_command_can_be_pasted(site, cli):
    with_storage(site, "lab", "3.7.2", MESSY)
    site.parallelcluster("ancient", version="2.11.9")
    unplaced = converted(MESSY.replace("Region: us-east-1\n", ""))
    results = [upgraded(cli, "lab"), upgraded(cli, "ancient"), converted(MESSY, "3.9.0", name="lab"), unplaced]
    found = sorted({each for result in results for each in result.commands})
    # The checker insists that a config to convert exists.
    Path("converted.yaml").touch()

    for each in found:
        commands.check(each)
    for result in results:
        for variable in {name for each in result.commands for name in commands.variables(each)}:
            assert re.search(rf"shell variables? [^.]*\b{variable}\b", result.runbook)
    assert commands.pcluster_errors([each for each in found if each.startswith("pcluster ")]) == {}


@pytest.mark.parametrize("imports", [True, False])
def test_a_link_to_s3_is_made_again_with_its_first_import(imports):
    config = yaml.safe_load(MESSY)
    [link] = config["SharedStorage"][0]["FsxLustreSettings"]["DataRepositoryAssociations"]
    link["BatchImportMetaDataOnCreate"] = imports

    [relink] = [each for each in converted(yaml.safe_dump(config)).commands if each.startswith("aws fsx")]

    assert commands.aws_call(relink).params.get("BatchImportMetaDataOnCreate", False) is imports


def test_users_text_stays_text():
    odd = "a`b <b>*x*</b> [l](http://e) $(id)\n# h\n```"
    config = yaml.safe_load(MESSY)
    config["Region"] = config["Image"]["CustomAmi"] = config["Scheduling"]["SlurmQueues"][0]["Name"] = odd
    config["HeadNode"]["CustomActions"]["OnNodeConfigured"]["Script"] = odd
    lustre = config["SharedStorage"][0]
    lustre["Name"] = lustre["MountDir"] = lustre["FsxLustreSettings"]["StorageCapacity"] = odd
    lustre["FsxLustreSettings"]["DataRepositoryAssociations"][0]["FileSystemPath"] = odd

    result = converted(yaml.safe_dump(config))

    html = MarkdownIt().render(result.runbook)
    assert not re.search("<(b|em|a|h1>h)[ ><]", html) and html.count("<h1>") == 1
    [drain] = [each for each in result.commands if "PartitionName=a" in each]
    assert commands.words(drain.replace("<b>", ""))[4].startswith("PartitionName=a`b *x*")
    assert result.config["Region"] == odd


def test_a_version_2_cluster_gets_its_own_route(site, cli):
    cluster = site.parallelcluster("ancient", version="2.11.9")

    result = upgraded(cli, "ancient")

    assert result.text is None
    assert any(each.startswith("pcluster3-config-converter ") for each in result.commands)
    assert not any(each.startswith("pcluster ") for each in result.commands)
    assert cluster.id in result.commands[-1]


@pytest.mark.parametrize("version", ["3.16.1", "3.16.2"])
def test_a_cluster_at_the_target_or_past_it_says_so(site, cli, version):
    site.parallelcluster("lab", version=version)

    guide = upgraded(cli, "lab").guide

    assert (guide.is_done, guide.files) == (True, [])
    assert f"already runs ParallelCluster {version}" in guide.summary


def test_the_clusters_own_policy_gives_the_target_and_the_deadline(site, cli):
    site.parallelcluster("lab", version="3.16.1")
    versions = "{parallelcluster: {minimum: 3.16.2}, stop_idle_fleets_after: 2027-03-01}"

    result = upgraded(cli, "lab", policy=f"clusters: [{{match: {{name: lab}}, versions: {versions}}}]")

    assert "pip install aws-parallelcluster==3.16.2 six" in result.commands
    assert "After 2027-03-01" in result.runbook


def test_the_table_has_each_clusters_standing(aws, site, cli):
    for name, version in {"old": "3.11.1", "now": "3.16.1", "ancient": "2.11.9"}.items():
        site.parallelcluster(name, version=version)
    site.parallelcluster("unread").update_config("[")

    result = cli("upgrade", "--format", "json", policy="versions: {stop_idle_fleets_after: 2027-03-01}")

    rows = {row["cluster"]: row for row in json.loads(result.stdout)["upgrades"]}
    states = {"old": "behind", "now": "current", "ancient": "behind", "unread": "unknown"}
    assert {name: row["state"] for name, row in rows.items()} == states
    dates = rows["old"]["end_of_life"], rows["old"]["deadline"], rows["now"]["deadline"]
    assert (rows["old"]["target"], *dates) == ("3.16.1", "2026-03-25", "2027-03-01", None)

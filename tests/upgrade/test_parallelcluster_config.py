"""The config that `upgrade --config` writes."""

import codecs
import difflib
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hpc_warden_cli.options import Stop
from tests.remedies.commands import needs_pcluster
from tests.upgrade.parallelclusters import MESSY, PLAIN, converted, plus, schema_errors

SAMPLES = Path(__file__).parents[3] / "shared/samples/parallelcluster"
OLD = """\
---
# From 2021.
Image: {Os: 'centos7'}   # do not touch
HeadNode:
    InstanceType: m5.4xlarge
    InstanceType: m5.8xlarge
    Networking: {SubnetId: subnet-12345678}
    LocalStorage:
        RootVolume:
            KmsKeyId: >-
              our-key

AdditionalPackages: {IntelSoftware: {IntelHpcPlatform: true}}
Scheduling:
    Scheduler: slurm
    SlurmSettings: {ScaledownIdletime: -5}
    SlurmQueues:
    - &queue
      Name: one
      Networking: {SubnetIds: [subnet-12345678]}  # private
      ComputeResources: [{Name: cpu, InstanceType: c5.large, MaxCount: 4}]
    - <<: *queue
      Name: two
SharedStorage:
- {Name: data, MountDir: /data, StorageType: Efs,
   EfsSettings: {Encrypted: true, # for now
                 FileSystemId: fs-12345678, PerformanceMode: maxIO}}
DevSettings:
    AwsBatchCliPackage: s3://ours/cli.tgz"""
POOLS = plus("""
    LoginNodes:
      Pools:
        - Ssh: &ssh
            KeyName: admin  # Jo's
            AllowedIps: 10.0.0.0/8
          Name: one
          Count: 1
          InstanceType: m7i.large
          Networking: &net {SubnetIds: [subnet-12345678]}
        - {Name: two, Count: 1, InstanceType: m7i.large, Networking: *net, Ssh: *ssh}
        - Ssh: &key {KeyName: other}
          Name: three
          Count: 1
          InstanceType: m7i.large
          Networking: *net
        - {Name: four, Count: 1, InstanceType: m7i.large, Networking: *net, Ssh: *key}
""")
OURS = {
    "plain": PLAIN,
    "messy": MESSY,
    "old": OLD,
    "pools": POOLS,
    "json": json.dumps(yaml.safe_load(MESSY), indent=2),
    "json on a line": json.dumps(yaml.safe_load(MESSY)),
    **{system: PLAIN.replace("alinux2023", system) for system in ("ubuntu1804", "ubuntu2004")},
}


def refusal(text, **options):
    with pytest.raises(Stop) as stop:
        converted(text, **options)
    return stop.value.message


def lost_lines(before, after):
    return [line[2:] for line in difflib.ndiff(before.splitlines(), after.splitlines()) if line.startswith("- ")]


@needs_pcluster
def test_the_real_schema_accepts_each_conversion_and_refused_what_it_came_from():
    results = {f"{name}, converted": converted(text, name="a-b").text for name, text in OURS.items()}

    assert schema_errors(OURS | results).keys() == OURS.keys() - {"plain"}


@needs_pcluster
@pytest.mark.skipif(not SAMPLES.exists(), reason="the public samples are not here")
def test_the_real_schema_accepts_the_conversion_of_every_public_slurm_config():
    results = {}
    for path in sorted(SAMPLES.glob("*.yaml")):
        data = path.read_bytes()
        if yaml.safe_load(data)["Scheduling"]["Scheduler"] == "slurm":
            results[path.name] = converted(data).text
            assert converted(results[path.name]).text == results[path.name]
        else:
            assert "removed the awsbatch scheduler" in refusal(data)

    assert results
    assert schema_errors(results) == {}


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize(("first", "second"), [(None, None), ("3.0.0", "3.0.0"), ("3.14.0", None)])
def test_converting_twice_changes_nothing(name, first, second):
    once = converted(OURS[name], first, name="a-b").text

    again = converted(once, second)

    assert (again.text, again.runbook, again.guide.is_done) == (once, "", True)


def test_only_the_edited_lines_change_and_each_edit_is_explained_above_it():
    result = converted(MESSY, "3.14.0", name="gen-omics")

    assert lost_lines(MESSY, result.text) == ['  Os: "alinux2"   # the tools need it', "      Ssh: *ssh"]
    lines = result.text.splitlines()
    for edited, why in {
        '  Os: "alinux2023"   # the tools need it': "Os was alinux2",
        "      # Ssh: {KeyName: admin}": "3.15 and later refuse",
        "      DatabaseName: gen_omics": "old cluster's database",
        "  CustomAmi: ami-0123456789abcdef0": "DECIDE: rebuild",
    }.items():
        assert why in lines[lines.index(edited) - 1]
    assert result.config["HeadNode"]["Ssh"] == {"KeyName": "admin"}


def test_a_config_of_the_first_release_loses_what_is_refused_and_no_comment():
    result = converted(OLD, "3.0.0")
    config, queues = result.config, result.config["Scheduling"]["SlurmQueues"]

    assert config.keys() == {"Image", "HeadNode", "Scheduling", "SharedStorage"}
    assert config["HeadNode"] == {"InstanceType": "m5.8xlarge", "Networking": {"SubnetId": "subnet-12345678"}}
    assert config["Scheduling"]["SlurmSettings"] == {"ScaledownIdletime": -1}
    assert config["SharedStorage"][0]["EfsSettings"] == {"FileSystemId": "fs-12345678"}
    assert queues[1] == queues[0] | {"Name": "two"}
    assert "Image: {Os: 'rhel9'}   # do not touch\n" in result.text
    assert all(comment in result.text for comment in ("# From 2021.", "# private", "# for now"))
    assert all(any(word in each for each in result.decisions) for word in ("RHEL costs", "KmsKeyId", "IntelHpc"))


def test_pools_that_share_an_anchor_keep_sharing_it():
    result = converted(POOLS)

    assert [pool.get("Ssh") for pool in result.config["LoginNodes"]["Pools"]] == [
        *[{"AllowedIps": "10.0.0.0/8"}] * 2,
        *[None] * 2,
    ]
    assert "Networking: *net, Ssh: *ssh}" in result.text
    assert "# KeyName: admin  # Jo's" in result.text


def test_an_edit_does_not_reach_another_setting_through_an_alias():
    text = plus("Tags: [{Key: Os, Value: *os}]\n").replace("Os: alinux2023", "Os: &os alinux2")

    config = converted(text).config

    assert (config["Image"]["Os"], config["Tags"][0]["Value"]) == ("alinux2023", "alinux2")


@pytest.mark.parametrize("key", ["a, b: [c]", "\U0001f469\u200d\U0001f4bb", "two\nlines", "0123"])
def test_a_value_is_the_same_once_its_alias_is_written_out(key):
    typed = yaml.safe_dump(key, default_style='"')
    text = MESSY.replace("KeyName: admin", f"KeyName: a\n    AllowedIps: {typed}")

    assert converted(text).config["LoginNodes"]["Pools"][0]["Ssh"] == {"AllowedIps": key}


def test_an_unknown_system_is_marked():
    assert "Os is not known" in converted(PLAIN.replace("alinux2023", "ALINUX2"), "3.15.0").decisions[0]


def test_a_value_of_the_wrong_shape_anywhere_is_refused_or_passed_on():
    lines = MESSY.splitlines(keepends=True)
    outcomes = set()
    for at, line in enumerate(lines):
        depth = len(line) - len(line.lstrip(" -"))
        end = next((n for n in range(at + 1, len(lines)) if len(lines[n]) - len(lines[n].lstrip(" -")) <= depth), None)
        for value in ("x", "[x]"):
            text = "".join([*lines[:at], f"{line.partition(':')[0]}: {value}\n", *(lines[end:] if end else ())])
            try:
                outcomes.add(bool(converted(text, "3.14.0").text))
            except Stop as stop:
                outcomes.add(stop.message.partition(":")[0])

    assert outcomes == {True, "the config cannot be converted"}


def test_json_is_still_json_without_the_comments():
    text = converted(OURS["json"], name="a-b").text

    bare = "".join(line for line in text.splitlines() if not line.lstrip().startswith("#"))

    assert json.loads(bare) == converted(MESSY, name="a-b").config


@settings(max_examples=40)
@given(
    st.sampled_from(["messy", "old", "pools"]),
    st.fixed_dictionaries(
        {
            "default_flow_style": st.sampled_from([True, False, None]),
            "default_style": st.sampled_from([None, '"', "'", "|"]),
            "indent": st.integers(2, 6),
            "width": st.sampled_from([20, 80, 10_000]),
            "sort_keys": st.booleans(),
            "explicit_start": st.booleans(),
            "line_break": st.sampled_from(["\n", "\r\n"]),
        }
    ),
)
def test_the_layout_does_not_change_the_result(name, layout):
    text = yaml.safe_dump(yaml.safe_load(OURS[name]), **layout)

    assert converted(text, name="a-b").config == converted(OURS[name], name="a-b").config


@pytest.mark.parametrize(
    "saved",
    [codecs.BOM_UTF8 + MESSY.encode(), MESSY.encode("utf-16"), codecs.BOM_UTF16_BE + MESSY.encode("utf-16-be")],
    ids=["mark", "utf-16", "big-endian"],
)
def test_any_encoding_gives_the_same_utf_8(saved):
    assert converted(saved).text == converted(MESSY).text


def test_windows_line_ends_are_kept_and_used(cli, tmp_path):
    (tmp_path / "old.yaml").write_bytes(OLD.replace("\n", "\r\n").encode("utf-16"))

    assert cli("upgrade", "--config", "old.yaml", "--output", "out").exit_code == 0

    assert (tmp_path / "out/cluster-config.yaml").read_bytes() == converted(OLD).text.replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    ("to", "system", "has_key"),
    [("3.14.2", "alinux2", True), ("3.15.0", "alinux2", False), ("3.16", "alinux2023", False)],
)
def test_only_what_the_target_refuses_is_edited(to, system, has_key):
    config = converted(MESSY, to=to).config

    assert (config["Image"]["Os"], "Ssh" in config["LoginNodes"]["Pools"][0]) == (system, has_key)


@pytest.mark.parametrize(
    ("words", "last_before", "first_with"),
    [
        ("RootVolume with no VolumeType is gp3", "3.1.5", "3.2.0"),
        ("shared volume with no VolumeType is gp3", "3.1.5", "3.2.0"),
        ("SCRATCH_2", "3.1.5", "3.2.0"),
        ("180 days", "3.5.1", "3.6.0"),
        ("IMDSv2", "3.6.1", "3.7.0"),
        ("shared volume with no Size is 40 GiB", "3.6.1", "3.7.0"),
        ("all or nothing", "3.7.2", "3.8.0"),
        ("Lustre 2.15", "3.8.0", "3.9.0"),
        ("RootVolume with no Size is 45 GiB", "3.12.0", "3.13.0"),
    ],
)
def test_a_default_that_moved_on_the_way_is_told_and_not_set(words, last_before, first_with):
    text = plus("""
        SharedStorage:
          - {Name: a, MountDir: /a, StorageType: Ebs}
          - {Name: b, MountDir: /b, StorageType: FsxLustre, FsxLustreSettings: {StorageCapacity: 1200}}
    """)
    crossing = converted(text, last_before)

    assert words in crossing.text and words in crossing.runbook
    assert crossing.config == yaml.safe_load(text)
    assert words not in converted(text, first_with).text
    assert words not in converted(text, "3.0.0", to=last_before).text


def test_a_default_that_the_config_sets_is_not_told():
    text = plus("Imds: {ImdsSupport: v1.0}\nMonitoring: {Logs: {CloudWatch: {Enabled: false}}}\n")

    result = converted(text, "3.5.1")

    assert "IMDSv2" not in result.text and "180 days" not in result.text


def test_a_raid_array_with_no_type_is_left_to_a_person():
    text = MESSY.replace("Raid: {Type: 0}", "Raid: {NumberOfVolumes: 2}")

    assert any("Raid needs a Type" in each for each in converted(text).decisions)


@pytest.mark.parametrize(
    ("name", "to", "kept", "words"),
    [
        ("a-b", None, "a_b", "`a_b`"),
        (None, None, None, "Set DatabaseName to the old one"),
        ("Lab", None, None, "takes no capitals"),
        ("a-b", "3.7.2", None, "Before 3.8 no setting names it"),
    ],
)
def test_the_databases_name_is_kept_where_it_can_be(name, to, kept, words):
    result = converted(MESSY, name=name, to=to)

    assert result.config["Scheduling"]["SlurmSettings"]["Database"].get("DatabaseName") == kept
    assert words in result.runbook


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (PLAIN.replace("slurm", "awsbatch"), "removed the awsbatch scheduler"),
        (PLAIN.replace("slurm", "plugin"), "removed scheduler plugins"),
        ("[global]\ncluster_template = a\n\n[cluster a]\nbase_os = alinux2\n", "pcluster3-config-converter"),
        (PLAIN.replace("alinux2023", "{{ os }}"), "template (Jinja, on line 3)"),
        (PLAIN.replace("alinux2023", "'{{ os }}'"), "Image/Os is a placeholder"),
        ("{% if big %}\n" + PLAIN, "template (Jinja, on line 1)"),
        ("Resources: {}\n", "CloudFormation template"),
        ("Build: {InstanceType: c5.large}\n", "build-image"),
        ("just words\n", "no cluster config"),
        ("# nothing\n", "empty"),
        (PLAIN.replace("  Os:", "\tOs:"), "line 3"),
        (PLAIN + "---\n" + PLAIN, "single document"),
        (PLAIN.replace("    - Name: batch", "      Name: batch"), "SlurmQueues"),
        (PLAIN.replace("Image:\n  Os: alinux2023\n", ""), "`Image`"),
        (b"# Zo\xeb\n" + PLAIN.encode(), "save the file as UTF-8"),
        (PLAIN + "#" * 2**20, "limit of 1 MiB"),
    ],
    ids=range(16),
)
def test_what_cannot_be_converted_gets_its_reason_and_no_file(cli, tmp_path, text, reason):
    (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())

    result = cli("upgrade", "--config", "c.yaml", "--output", "out")

    assert result.exit_code == 2
    assert reason in " ".join(result.stderr.split())
    assert not (tmp_path / "out").exists()


def test_awsbatch_is_converted_for_a_release_that_has_it():
    text = "Image: {Os: alinux2}\nHeadNode: {InstanceType: t3.large}\nScheduling: {Scheduler: awsbatch}\n"

    result = converted(text, "3.9.0", to="3.15.0")

    assert result.config == yaml.safe_load(text)
    assert "squeue" not in result.runbook


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"to": "latest"}, "--to"),
        ({"to": "2.11.9"}, "--to"),
        ({"version": "2.11.9"}, "--pcluster-version"),
        ({"version": "3.14.0", "to": "3.9.0"}, "no guide back"),
        ({"name": "a b"}, "a cluster's name"),
    ],
)
def test_a_bad_option_is_named(options, reason):
    assert reason in refusal(PLAIN, **options)


def test_a_config_that_is_at_the_target_comes_back_as_it_is():
    assert converted(PLAIN, "3.16.1").text == PLAIN

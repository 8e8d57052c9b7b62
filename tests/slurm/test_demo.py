import json

from click.testing import CliRunner

from hpc_warden_cli.main import main


def test_the_demo_shows_a_drained_gpu_node_and_a_boot_loop(clock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["demo", "--format", "json", "--output", "page.html"], catch_exceptions=False)
    shown, rules = " ".join(result.stderr.split()), {each["rule"] for each in json.loads(result.stdout)["findings"]}
    assert "Node gpu-h100-2 is drained: a GPU has fallen off the bus" in shown
    assert "health.boot-loop" in rules and "coverage.unread" not in rules
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]

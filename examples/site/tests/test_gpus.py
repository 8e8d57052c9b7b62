from pathlib import Path

import hpc_warden_standin as standin

SITE = Path(__file__).parents[1]


def test_only_a_large_gpu_group_that_is_not_exempt_is_reported():
    with standin.embedded() as aws:
        research = aws.site().pcs("research")
        research.group("cpu", instance_type="c7i.xlarge", maximum=100)
        research.group("small", instance_type="g5.xlarge", maximum=8)
        research.group("large", instance_type="p5.48xlarge", maximum=9)
        aws.site().pcs("flagship").group("huge", instance_type="p5.48xlarge", maximum=64)

        with standin.deployed(aws, (SITE / "policy.yaml").read_text(), duties=[], rules=SITE / "rules") as stack:
            stack.run()
            found = [(finding.rule, finding.resource) for finding in stack.findings("site.")]

    assert found == [("site.gpu-limit", "large")]

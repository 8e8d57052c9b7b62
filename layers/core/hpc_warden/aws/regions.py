"""A region that lacks a service has no endpoint for it, which looks the same as a network that cannot reach one."""

# FSx, EFS and SageMaker are in all of these. A newer region may still be waiting for them.
ESTABLISHED = {
    *("us-east-1", "us-east-2", "us-west-1", "us-west-2", "ca-central-1", "ca-west-1", "mx-central-1", "sa-east-1"),
    *("eu-central-1", "eu-central-2", "eu-north-1", "eu-south-1", "eu-south-2", "eu-west-1", "eu-west-2", "eu-west-3"),
    *("af-south-1", "il-central-1", "me-central-1", "me-south-1"),
    *("ap-east-1", "ap-east-2", "ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-south-1", "ap-south-2"),
    *(f"ap-southeast-{number}" for number in range(1, 8)),
    *("us-gov-east-1", "us-gov-west-1", "cn-north-1", "cn-northwest-1"),
}

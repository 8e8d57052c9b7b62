"""AWS Batch. moto's is always VALID, takes any queue update and runs its jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from ..place import Json, Place, Tags, pick
from .base import Service

ORDER = "computeEnvironmentOrder"
MAX_ENVIRONMENTS_PER_QUEUE = 3

_JOB_SUMMARY = ("jobArn", "jobId", "jobName", "jobDefinition", "status", "statusReason", "arrayProperties")
_JOB_SUMMARY_MORE = ("createdAt", "scheduledAt", "startedAt", "stoppedAt", "isCancelled", "isTerminated")
_JOB_FILTERS: dict[str, Callable[[Json, str], bool]] = {
    "AFTER_CREATED_AT": lambda job, value: job["createdAt"] > int(value),
    "BEFORE_CREATED_AT": lambda job, value: job["createdAt"] < int(value),
    "JOB_DEFINITION": lambda job, value: job["jobDefinition"].rpartition("/")[2].partition(":")[0] == value,
}


def queue_type(environment: Json) -> str:
    if environment["containerOrchestrationType"] == "EKS":
        return "EKS"
    return "ECS_FARGATE" if environment.get("computeResources", {}).get("type", "").startswith("FARGATE") else "ECS"


def _parent_id(job: Json) -> str | None:
    parent = str(job["jobId"]).replace("#", ":").partition(":")
    return parent[0] if parent[1] else None


class Batch(Service):
    invalid_code = "ClientException"
    checks_model = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        # By ARN, except that jobs are by id.
        self.environments: dict[str, Json] = {}
        self.queues: dict[str, Json] = {}
        self.definitions: dict[str, Json] = {}
        self.jobs: dict[str, Json] = {}
        # By the name of a job definition: the last revision that was given out.
        self.revisions = Counter[str]()
        # By queue ARN, or else the id of their array or multi-node job: the ids of the jobs that it lists.
        self._listed: dict[str, dict[str, None]] = defaultdict(dict)
        # By queue ARN: why its next update ends INVALID.
        self.failures: dict[str, str] = {}

    def add_job(self, job: Json) -> None:
        self.jobs[job["jobId"]] = job
        self._listed[_parent_id(job) or job["jobQueue"]][job["jobId"]] = None

    def describe_compute_environments(self, params: Json) -> Json:
        return self._describe("computeEnvironment", self.environments.values(), params)

    def describe_job_queues(self, params: Json) -> Json:
        return self._describe("jobQueue", self.queues.values(), params)

    def describe_job_definitions(self, params: Json) -> Json:
        if "jobDefinitions" in params and pick(params, "jobDefinitionName", "status"):
            raise self.invalid("jobDefinitions cannot be used with other parameters.")
        wanted = pick(params, "jobDefinitionName", "status").items()
        return self._describe("jobDefinition", (d for d in self.definitions.values() if wanted <= d.items()), params)

    def _describe(self, noun: str, records: Iterable[Json], params: Json) -> Json:
        names = set(self.at_most(100, params.get(f"{noun}s", [])))

        def named(record: Json) -> bool:
            name = record[f"{noun}Name"]
            short = f"{name}:{record['revision']}" if "revision" in record else name
            return not names or short in names or record[f"{noun}Arn"] in names

        found, token = self.page(
            lambda: filter(named, records), params.get("nextToken"), self.page_size(params, "maxResults", 100)
        )
        return {f"{noun}s": found, "nextToken": token}

    def update_job_queue(self, params: Json) -> Json:
        queue = self._queue(params.pop("jobQueue"))
        if queue["status"] not in ("VALID", "INVALID"):
            raise self.invalid("Cannot update, resource is being modified.")
        if ORDER in params:
            params[ORDER] = self._checked_order(queue, params[ORDER])
        queue |= params | {"status": "UPDATING"}

        def end() -> None:
            if queue["status"] == "UPDATING":
                failure = self.failures.pop(queue["jobQueueArn"], None)
                queue.update(status="INVALID" if failure else "VALID", statusReason=failure or "JobQueue Healthy")

        self.place.timeline.after(self.switches.transition_seconds, end)
        return pick(queue, "jobQueueName", "jobQueueArn")

    def _checked_order(self, queue: Json, entries: list[Json]) -> list[Json]:
        if not entries and not self.switches.batch_accepts_empty_queue:
            raise self.invalid("computeEnvironmentOrder must not be empty.")
        if len(entries) > MAX_ENVIRONMENTS_PER_QUEUE:
            raise self.invalid(f"A job queue can have at most {MAX_ENVIRONMENTS_PER_QUEUE} compute environments.")
        by_order = {entry["order"]: self._attachable(entry["computeEnvironment"]) for entry in entries}
        if len(by_order) < len(entries) or len(set(by_order.values())) < len(entries):
            raise self.invalid("Each order and each compute environment can appear only once.")
        if any(queue_type(self.environments[arn]) != queue["jobQueueType"] for arn in by_order.values()):
            raise self.invalid("EC2, Fargate and EKS compute environments cannot be mixed in a job queue.")
        return [{"order": order, "computeEnvironment": arn} for order, arn in by_order.items()]

    def _attachable(self, arn: str) -> str:
        if self.switches.batch_accepts_environment_names and not arn.startswith("arn:"):
            arn = self.place.arn("batch", f"compute-environment/{arn}")
        if arn not in self.environments:
            raise self.invalid(f"Compute Environment {arn} not found.")
        if self.environments[arn]["status"] != "VALID":
            raise self.invalid(f"Compute Environment {arn} is not valid. It must be valid before attaching it.")
        return arn

    def _queue(self, name: str) -> Json:
        queue = self.queues.get(name) or self.queues.get(self.place.arn("batch", f"job-queue/{name}"))
        if queue is None:
            raise self.invalid(f"Job queue {name} does not exist")
        return queue

    def list_jobs(self, params: Json) -> Json:
        if len(pick(params, "jobQueue", "arrayJobId", "multiNodeJobId")) != 1:
            raise self.invalid("Specify exactly one of jobQueue, arrayJobId and multiNodeJobId.")
        filters = self.at_most(1, params.get("filters", []))
        if any(each["name"] not in _JOB_FILTERS for each in filters):
            raise self.invalid(f"The stand-in has only these filters: {', '.join(_JOB_FILTERS)}.")
        parent = params.get("arrayJobId") or params.get("multiNodeJobId")
        owner = parent or self._queue(params["jobQueue"])["jobQueueArn"]

        def wanted(job: Json) -> bool:
            if filters and not parent:
                return _JOB_FILTERS[filters[0]["name"]](job, filters[0]["values"][0])
            return bool(job["status"] == params.get("jobStatus", "RUNNING"))

        def rows() -> list[Json]:
            jobs = (self.jobs[id_] for id_ in self._listed[owner] if id_ in self.jobs)
            # Only a filtered list is documented to be newest first.
            return sorted(filter(wanted, jobs), key=lambda job: job["createdAt"], reverse=bool(filters))

        jobs, token = self.page(
            rows, params.get("nextToken"), self.page_size(params, "maxResults", 100 if filters else 1000)
        )
        return {"jobSummaryList": [_summary(job) for job in jobs], "nextToken": token}

    def describe_jobs(self, params: Json) -> Json:
        return {"jobs": [self.jobs[name] for name in self.at_most(100, params["jobs"]) if name in self.jobs]}

    def list_tags_for_resource(self, params: Json) -> Json:
        return {"tags": self.tags(params["resourceArn"])}

    def tag_resource(self, params: Json) -> Json:
        return self.add_tags_to(self.tags(params["resourceArn"]), params["tags"])

    def untag_resource(self, params: Json) -> Json:
        return self.remove_tags_from(self.tags(params["resourceArn"]), params["tagKeys"])

    def tags(self, arn: str) -> Tags:
        record = self.environments.get(arn) or self.queues.get(arn) or self.definitions.get(arn)
        record = record or self.jobs.get(arn.partition(":job/")[2])
        if record is None or ("jobId" in record and _parent_id(record)):
            raise self.invalid(f"The resource {arn} does not exist or cannot be tagged.")
        tags: Tags = record["tags"]
        return tags


def _summary(job: Json) -> Json:
    summary = pick(job, *_JOB_SUMMARY, *_JOB_SUMMARY_MORE)
    return summary | {"container": pick(job.get("container", {}), "exitCode", "reason") or None}

"""The alarms that builders make. moto's have no working composites, paging or transition times."""

from ..place import Json, Place, now
from .base import Service


class CloudWatch(Service):
    invalid_code = "ValidationError"
    shares_with_moto = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.alarms: dict[str, Json] = {}
        self._children: dict[str, list[str]] = {}

    def add(self, name: str, instance: str, *, breaches_when_silent: bool = False) -> None:
        silence = "breaching" if breaches_when_silent else "missing"
        self._add(name, {"Dimensions": [{"Name": "InstanceId", "Value": instance}], "TreatMissingData": silence})

    def add_composite(self, name: str, children: list[str]) -> None:
        self._children[name] = children
        self._add(name, {"AlarmRule": " OR ".join(f'ALARM("{child}")' for child in children)})

    def _add(self, name: str, members: Json) -> None:
        self.alarms[name] = {"AlarmName": name, "AlarmArn": self.place.arn("cloudwatch", f"alarm:{name}"), **members}
        self.set_state(name, "OK", "Threshold Crossed: no datapoint was past the threshold.")

    def set_state(self, name: str, state: str, reason: str) -> None:
        moments = dict.fromkeys(("StateUpdatedTimestamp", "StateTransitionedTimestamp"), now())
        self.alarms[name] |= {"StateValue": state, "StateReason": reason, **moments}
        for parent, children in self._children.items():
            if name in children and parent in self.alarms:
                # The rule is true or false, so a composite is OK while its children lack data.
                firing = any(self.alarms.get(child, {}).get("StateValue") == "ALARM" for child in children)
                self.set_state(parent, "ALARM" if firing else "OK", f"{name} transitioned to {state}")

    def run_out_of_data(self, name: str) -> None:
        if self.alarms[name]["TreatMissingData"] == "breaching":
            self.set_state(name, "ALARM", "Threshold Crossed: missing datapoints were treated as [Breaching].")
        else:
            self.set_state(name, "INSUFFICIENT_DATA", "Insufficient Data: no datapoints.")

    def set_alarm_state(self, params: Json) -> Json | None:
        if params["AlarmName"] not in self.alarms:
            return None
        self.set_state(params["AlarmName"], params["StateValue"], params["StateReason"])
        return {}

    def describe_alarms(self, params: Json) -> Json | None:
        """Alarms made through the API live in moto, which answers when none of these has the name asked for."""
        names, prefix = params.get("AlarmNames"), params.get("AlarmNamePrefix", "")
        if (names and prefix) or len(names or ()) > 100 or params.get("MaxRecords", 0) > 100:
            raise self.invalid("Give a prefix or up to 100 names, and ask for at most 100 records.")
        named = [each for name, each in self.alarms.items() if name.startswith(prefix) and (not names or name in names)]
        if not named:
            return None
        rows = [
            alarm
            for alarm in named
            if _kind(alarm) in params.get("AlarmTypes", ["MetricAlarm"])
            and params.get("StateValue") in (None, alarm["StateValue"])
        ]
        found, token = self.page(lambda: rows, params.get("NextToken"), params.get("MaxRecords", 50))
        kinds = ("MetricAlarm", "CompositeAlarm")
        return {f"{kind}s": [alarm for alarm in found if _kind(alarm) == kind] for kind in kinds} | {"NextToken": token}


def _kind(alarm: Json) -> str:
    return "CompositeAlarm" if "AlarmRule" in alarm else "MetricAlarm"

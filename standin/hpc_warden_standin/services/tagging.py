"""The Resource Groups Tagging API, as far as it looks PCS's resources up by ARN."""

from ..place import Json, Place, tag_list
from .base import Service
from .pcs import Pcs


class Tagging(Service):
    checks_model, shares_with_moto, invalid_code = True, True, "InvalidParameterException"

    def __init__(self, place: Place, pcs: Pcs) -> None:
        super().__init__(place)
        self._pcs = pcs

    def get_resources(self, params: Json) -> Json | None:
        if "ResourceARNList" not in params:
            return None
        if params.keys() & {"TagFilters", "ResourceTypeFilters", "ResourcesPerPage", "TagsPerPage", "PaginationToken"}:
            raise self.invalid("ResourceARNList cannot be used with filters or pagination.")
        known = self._pcs.resources if self.switches.tagging_api_knows_pcs else {}
        tagged = (arn for arn in params["ResourceARNList"] if arn in known and known[arn].tags)
        rows = [{"ResourceARN": arn, "Tags": tag_list(known[arn].tags)} for arn in tagged]
        return {"ResourceTagMappingList": rows, "PaginationToken": ""}

"""What moto's Organizations lacks: a listing may give an empty page before its answer."""

from ..place import Json
from .base import Service


class Organizations(Service):
    shares_with_moto = True

    def list_parents(self, params: Json) -> Json | None:
        return None if "NextToken" in params else {"Parents": [], "NextToken": "more"}

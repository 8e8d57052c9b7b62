"""Describes the AMIs that a cluster's settings name or its nodes run, on any platform."""

from collections.abc import Iterable

from hpc_warden.aws import images
from hpc_warden.model.facts import IMAGE_USES, NODES
from hpc_warden.model.resources import Image
from hpc_warden.reading import Reading


def images_in_use(reading: Reading, also: Iterable[str] = ()) -> dict[str, Image]:
    running = {node.image for node in reading.peek(NODES) if node.alive}
    return images.images(reading.sharing, [*(use.image for use in reading.use(IMAGE_USES)), *running, *also])

"""The snapshots of shelved servers, in Nova's records and in Glance."""

from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import exception
from nova.db.main import models
from nova.image import glance

from nova_fairshare.nova_compat import cells, deadline

_QUOTAS = ("image_count_total", "image_count_uploading", "image_size_total")


class OverQuota(Exception):
    pass


class Shelved(NamedTuple):
    server: str
    is_ours: bool  # the queue service gives an image the id of the request that shelves its server


def check_room(context: Any) -> None:
    """Glance checks the quota of the caller's project, although the image is to be another's."""
    usage = glance.GlanceClientWrapper().call(context, 2, "get_usage", controller="info")
    for name in usage.keys() & _QUOTAS:
        used, limit = usage[name]["usage"], usage[name]["limit"]
        if 0 <= limit < used + (name == "image_count_total"):
            raise OverQuota(f"the service's project has used {used} of its {name} of {limit}")


def status(context: Any, image: str) -> str | None:
    """None if Glance has no such image."""
    try:
        return str(deadline.call(glance.API().get, context, image)["status"])
    except exception.ImageNotFound:
        return None


def size(context: Any, image: str) -> int | None:
    """In bytes."""
    found: int | None = deadline.call(glance.API().get, context, image).get("size")
    return found


def protect(context: Any, image: str, is_protected: bool) -> bool:
    """Return whether Glance has the image."""
    try:
        deadline.call(glance.API().update, context, image, {"protected": is_protected})
    except exception.ImageNotFound:
        return False
    return True


def delete(context: Any, image: str) -> bool:
    """Return whether Glance had the image."""
    if is_there := protect(context, image, False):
        deadline.call(glance.API().delete, context, image)
    return is_there


def in_use() -> tuple[dict[str, Shelved], bool]:
    """The images that Nova would unshelve servers from, and whether every cell has answered."""
    it, meta, action = models.Instance, models.InstanceSystemMetadata, models.InstanceAction
    is_ours = sa.exists().where(
        action.instance_uuid == it.uuid,
        action.action == "shelve",
        action.request_id == sa.literal("req-") + meta.value,
    )
    query = (
        sa.select(meta.value, it.uuid, is_ours)
        .join(meta, meta.instance_uuid == it.uuid)
        .where(it.vm_state.in_(["shelved", "shelved_offloaded"]), it.deleted == 0)
        .where(meta.key == "shelved_image_id", meta.deleted == 0)
    )
    answers = [rows for _, rows in cells.each_cell(lambda _, __, db: db.execute(query).all())]
    found = {image: Shelved(*rest) for rows in answers for image, *rest in rows or ()}
    return found, None not in answers

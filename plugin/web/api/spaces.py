"""API routes that open or close a platform's spaces to the organisation."""

from datetime import datetime

from sqlalchemy.orm import Session

from plugin.access.audience import set_space_open
from plugin.integrations.sync.spaces import list_spaces
from plugin.web.api.routing import route
from plugin.web.api.schemas import RequestModel, ResponseModel


class UpdateSpaceRequest(RequestModel):
    open: bool


class SpaceResponse(ResponseModel):
    id: str
    platform: str
    key: str
    """The space key. Empty if the platform has no spaces and this stands for the whole site."""
    open: bool
    changed_by: str | None
    changed_at: datetime | None
    pages: int
    open_pages: int
    """The number of pages whose audience is the organisation or the public."""


class SpaceListResponse(ResponseModel):
    spaces: list[SpaceResponse]


@route("GET", "/spaces")
def get_spaces(db: Session) -> SpaceListResponse:
    """List the spaces that have stored pages."""
    responses = (
        SpaceResponse.model_validate(
            vars(space) | {"pages": page_count, "open_pages": open_page_count}, extra="ignore"
        )
        for space, page_count, open_page_count in list_spaces(db)
    )
    return SpaceListResponse(spaces=list(responses))


@route("PATCH", "/spaces/<id:space_id>", operation_id="change_space")
def update_space(db: Session, space_id: str, body: UpdateSpaceRequest, actor: str) -> SpaceResponse:
    """Open or close a space to the organisation. The setting also applies to future pages.

    Pages that the platform restricts or a reviewer closed stay closed. Public pages stay public.
    """
    set_space_open(db, space_id, body.open, actor)
    return next(space for space in get_spaces(db).spaces if space.id == space_id)

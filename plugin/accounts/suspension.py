"""Suspend restored accounts, API tokens, public pages and audiences until an admin resumes them.

A backup can contain access that was revoked after it was made. The user interface calls a suspended
grant "paused".
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from plugin.access.audience import (
    AUDIENCES_SUSPENSION_KEY,
    AccessSnapshot,
    reconcile_restored_access,
    resume_all_audiences,
)
from plugin.access.policy import iter_public_pages
from plugin.accounts.users import hash_secret
from plugin.errors import NotFoundError
from plugin.store.accounts import ApiToken, Invitation, Suspension, User, UserSession

RESUME_HINT = "An admin can resume it under People, or the operator with `faqgen resume`."


@dataclass(frozen=True)
class AccessGrant:
    """An account, an API token, a public page, or the audiences. Equality ignores `label`."""

    key: str
    label: str = field(compare=False)
    credential: str = field(default="", repr=False)  # for an account, its password hash and role


def iter_access_grants(db: Session) -> Iterator[AccessGrant]:
    for user in db.scalars(select(User).filter_by(removed=False).order_by(User.name_key)):
        yield AccessGrant(
            user.name_key, f"Account of {user.name} ({user.role})", user.password_hash + user.role
        )
    for token in db.scalars(select(ApiToken).order_by(ApiToken.created_at)):
        yield AccessGrant(token.id, f"API token “{token.name}” of {token.user.name}")
    for public_token, title in iter_public_pages(db):
        yield AccessGrant(compute_public_page_key(public_token), f"Public page of “{title}”")
    if is_suspended(db, AUDIENCES_SUSPENSION_KEY):
        yield AccessGrant(AUDIENCES_SUSPENSION_KEY, "Audiences of documents and spaces")


def compute_public_page_key(public_token: str) -> str:
    """Return a hexadecimal key. The raw token can start with "-", which the CLI would misparse."""
    return hash_secret(public_token)[:16]


def list_suspended_grants(db: Session) -> list[AccessGrant]:
    keys = set(db.scalars(select(Suspension.key)))
    return [grant for grant in iter_access_grants(db) if grant.key in keys] if keys else []


def get_active_grants(db: Session) -> set[AccessGrant]:
    return set(iter_access_grants(db)) - set(list_suspended_grants(db))


def is_suspended(db: Session, key: str) -> bool:
    return db.get(Suspension, key) is not None


def suspend_unconfirmed_grants(
    db: Session, confirmed_grants: set[AccessGrant], confirmed_access: AccessSnapshot
) -> list[AccessGrant]:
    """Suspend and return every grant that `confirmed_grants` or `confirmed_access` lacks.

    Sessions and invitations are deleted instead of suspended, because they are cheap to recreate.
    """
    for table in (UserSession, Invitation, Suspension):
        db.execute(delete(table))
    reconcile_restored_access(db, confirmed_access)
    unconfirmed_grants = [
        grant for grant in iter_access_grants(db) if grant not in confirmed_grants
    ]
    keys = {grant.key for grant in unconfirmed_grants} - {AUDIENCES_SUSPENSION_KEY}
    db.add_all(Suspension(key=key) for key in keys)
    db.flush()
    return unconfirmed_grants


def resume_grants(db: Session, keys: Iterable[str]) -> None:
    for key in keys:
        if not db.scalar(delete(Suspension).filter_by(key=key).returning(Suspension.key)):
            raise NotFoundError(f"“{key}” is not paused. It may have been resumed already.")
        if key == AUDIENCES_SUSPENSION_KEY:
            resume_all_audiences(db)

"""Invitations: single-use links that each create one account."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from plugin.accounts.users import (
    create_user,
    delete_invitation,
    generate_secret,
    hash_secret,
    list_admins,
    lock_accounts,
    validate_label,
)
from plugin.audit_log import SYSTEM_ACTOR, record_account_event
from plugin.errors import NotFoundError
from plugin.store.accounts import Invitation, Role, User
from plugin.store.base import get_utc_now

INVITATION_TTL = timedelta(days=7)
BOOTSTRAP_INVITATION_TTL = timedelta(hours=1)  # short, because the link can end up in a log
JOIN_PATH = "/join/"
COMMAND_LINE_ACTOR = f"{SYSTEM_ACTOR} (command line)"


def create_invitation(
    db: Session,
    role: Role,
    note: str = "",
    *,
    inviter_id: str | None = None,
    is_bootstrap: bool = False,
) -> str:
    """Create an invitation and return its URL path. Only a digest of the secret is stored."""
    secret = generate_secret()
    db.execute(delete(Invitation).where(Invitation.expires_at <= get_utc_now()))
    ttl = BOOTSTRAP_INVITATION_TTL if is_bootstrap else INVITATION_TTL
    invitation = Invitation(
        digest=hash_secret(secret),
        role=role,
        note=validate_label(note),
        inviter_id=inviter_id,
        is_bootstrap=is_bootstrap,
        expires_at=get_utc_now() + ttl,
    )
    db.add(invitation)
    if not is_bootstrap:
        actor = db.get_one(User, inviter_id).name if inviter_id else COMMAND_LINE_ACTOR
        record_account_event(db, actor, f"created {invitation.description}")
    return JOIN_PATH + secret


def create_bootstrap_invitation(db: Session) -> str | None:
    """Create an invitation for the first admin and return its URL path, or None if an admin exists.

    Each web process creates its own at startup, so several can be valid at once.
    """
    lock_accounts(db)
    return None if list_admins(db) else create_invitation(db, Role.ADMIN, is_bootstrap=True)


def list_open_invitations(db: Session) -> Sequence[Invitation]:
    statement = select(Invitation).where(Invitation.expires_at > get_utc_now())
    return db.scalars(statement.order_by(Invitation.expires_at)).all()


def find_invitation(db: Session, secret: str) -> Invitation:
    """Return the unexpired invitation for `secret`. Raise NotFoundError if there is none."""
    statement = select(Invitation).filter_by(digest=hash_secret(secret))
    if invitation := db.scalar(statement.where(Invitation.expires_at > get_utc_now())):
        return invitation
    hint = "Sign in if you have an account, or ask an admin for a new link."
    if not list_admins(db):
        hint = "Run `faqgen users invite --admin`, or restart faqgen, for a new one."
    raise NotFoundError(f"This link has been used, has expired or was revoked. {hint}")


def accept_invitation(db: Session, secret: str, name: str, password_hash: str) -> User:
    lock_accounts(db)
    invitation = find_invitation(db, secret)
    user = create_user(db, name, password_hash, invitation.role)
    user.invitation_note = invitation.note
    record_account_event(db, user.name, f"joined with {invitation.description}")
    db.delete(invitation)
    db.flush()
    if user.is_admin:
        db.execute(delete(Invitation).filter_by(is_bootstrap=True))
    return user


def revoke_invitation(db: Session, invitation_id: str, actor: str) -> None:
    lock_accounts(db)
    if (invitation := db.get(Invitation, invitation_id)) is None:
        raise NotFoundError(
            "That invitation has already been used or revoked. Check the people listed."
        )
    delete_invitation(db, invitation, actor)

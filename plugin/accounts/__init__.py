"""Users, invitations, login sessions and API tokens."""

"""Sign-in, profile and user administration pages. Importing a module registers its routes."""

from plugin.web.auth import admin
from plugin.web.auth.login import blueprint

__all__ = ["admin", "blueprint"]

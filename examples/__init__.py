"""The example handbook, which the empty dashboard offers."""

"""Language-specific patterns and word lists, in one package per language."""

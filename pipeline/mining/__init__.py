"""Mines an FAQ and a maintainer report from the threads of a forum or a chat channel."""

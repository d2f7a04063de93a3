"""Runs inside the user's process and writes the log. Standard library and torch only."""

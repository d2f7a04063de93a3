"""A run to findings: one small module for each kind."""

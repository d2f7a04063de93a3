"""Drives logs, model and diagnosis together, for saved, live and replayed logs."""

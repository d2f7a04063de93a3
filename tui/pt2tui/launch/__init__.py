"""Starts a job under the tracer."""

"""Findings as text, Markdown, JSON, SARIF and Perfetto traces."""

"""Bytes to records: finds, opens and follows files, and reads payloads on demand."""

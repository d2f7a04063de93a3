"""Records as text, in torch's trace format."""

from __future__ import annotations

import hashlib
import json
import math
import os
import time
from collections.abc import Mapping
from typing import Any

FORMAT = 1

_ORIGIN = "pt2tui_tracer:0"


def record(envelope: Mapping[str, Any], payload: str | None = None, origin: str = _ORIGIN) -> bytes:
    """`envelope` already holds the payload's checksum."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    stamp = time.strftime("%m%d %H:%M:%S", time.localtime(seconds))
    body = "" if payload is None else "\n\t" + payload.replace("\n", "\n\t")
    head = f"V{stamp}.{nanoseconds // 1000:06d} {os.getpid()} {origin}] {json.dumps(envelope, default=repr)}"
    return f"{head}{body}\n".encode(errors="replace")


def with_payload(envelope: Mapping[str, Any], payload: str) -> bytes:
    checksum = hashlib.md5(payload.encode(errors="replace"), usedforsecurity=False).hexdigest()
    return record({**envelope, "has_payload": checksum}, payload)


def artifact(name: str, fields: Mapping[str, Any], context: Mapping[str, Any] | None = None) -> bytes:
    """One of our own records. `context` holds the envelope's rank and compile id."""
    content = {"format": FORMAT, **fields}
    try:
        payload = json.dumps(content, ensure_ascii=False, allow_nan=False, default=str)
    except ValueError:
        payload = json.dumps(_finite(content), ensure_ascii=False, default=str)
    return with_payload({"artifact": {"name": name, "encoding": "json"}, **(context or {})}, payload)


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""Records accuracy checks. torch's own trace holds nothing about them."""

from pt2tui_tracer import hooks
from pt2tui_tracer.accuracy import same


def install() -> None:
    hooks.when_imported("torch._dynamo.utils", same.attach)
    hooks.when_imported("torch._dynamo.debug_utils", same.attach_to_two_models)

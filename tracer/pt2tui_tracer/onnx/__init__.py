"""Records ONNX exports as trees. torch's own trace holds nothing about them."""

from pt2tui_tracer.onnx import dynamo, torchscript


def install() -> None:
    dynamo.install()
    torchscript.install()

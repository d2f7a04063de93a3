"""What went wrong in an ONNX export, also where torch reports success."""

from collections.abc import Iterator

from pt2tui.diagnosis.break_reasons import BRANCH_FIX
from pt2tui.diagnosis.failures import failure_finding
from pt2tui.diagnosis.finding import Finding
from pt2tui.model.compiles import Compile
from pt2tui.model.exports import ExportNode, StaticDim
from pt2tui.model.failures import chain_text, innermost
from pt2tui.model.process import Process
from pt2tui.model.stacks import Stack, user_frame
from pt2tui.model.symbols import SYMBOL, shape_guards, symbols
from pt2tui.text import listed


def onnx_findings(process: Process) -> Iterator[Finding]:
    for root in list(process.exports.roots):
        nodes = list(root.walk())
        causes = [*_unsupported(root, nodes), *_capture(process, root)]
        causes += [_error(node) for node in nodes if _failed_by_itself(node)]
        if root.status == "failed" and not any(finding.severity == "error" for finding in causes):
            causes.append(_error(root.first_failure() or root))
        yield from causes
        yield from _static_dims(process, root)
        yield from (_mismatch(root, node) for node in nodes if node.kind == "output" and node.status != "ok")
        if root.status == "running" and not process.alive and not process.compiling:
            yield _unfinished(root, nodes)


def _failed_by_itself(node: ExportNode) -> bool:
    is_cause = node.status == "failed" and not any(child.status == "failed" for child in node.children)
    return is_cause and bool(node.chain) and not node.unsupported and node.kind not in ("capture", "export", "output")


def _unsupported(root: ExportNode, nodes: list[ExportNode]) -> Iterator[Finding]:
    by_place: dict[tuple[str, str], list[ExportNode]] = {}
    for node in nodes:
        if node.unsupported:
            by_place.setdefault((node.op or node.name, node.location.place if node.location else ""), []).append(node)
    for (op, place), uses in by_place.items():
        modules = list(dict.fromkeys(filter(None, (node.module_path for node in uses))))
        used = f"It is used in the module {listed(modules)}." if modules else "The exporter knows no ONNX nodes for it."
        yield Finding(
            kind="onnx_unsupported_op",
            severity="error",
            title=f"ONNX has no translation for {op}",
            detail=f"{used} {uses[0].note or ''}".rstrip(),
            fix=_how_to_translate(root, op),
            quote=chain_text(uses[0].chain) or None,
            location=uses[0].location or root.location,
            stack=uses[0].stack or root.stack,
            count=len(uses),
            cause=f"{place} {op}",
            evidence=uses[0].records,
        )


def _how_to_translate(root: ExportNode, op: str) -> str:
    if root.op == "torchscript":
        return f'Write it in ONNX operators, and pass that to torch.onnx.register_custom_op_symbolic("{op}", …).'
    table = f"custom_translation_table={{torch.ops.{op}: function}}"
    return f"Write a function for it in onnxscript's operators, and export with dynamo=True and {table}."


def _capture(process: Process, root: ExportNode) -> Iterator[Finding]:
    """Of the strategies that were tried, the first runs the code most plainly, and so names the cause best."""
    tried = [node for node in root.children if node.kind == "capture"]
    failed = [node for node in tried if node.chain]
    if not failed or any(node.status == "ok" for node in tried):
        return
    findings = [
        failure_finding(node.chain, "export_error", next(iter(_exports_in(process, node)), None), node.records)
        for node in failed
    ]
    finding = next((each for each in findings if each.kind != "export_error"), findings[0])
    attempts = "\n\n".join(f"{node.label}:\n{chain_text(node.chain)}" for node in failed)
    finding = finding.but(quote=attempts, location=finding.location or root.location)
    if any(node.status == "warning" for node in tried):
        yield finding.but(
            severity="warning",
            title=f"The ONNX model has one branch baked in: {finding.title}",
            detail=f"{finding.detail} A draft export then followed the example, so other inputs can go wrong.",
            fix=finding.fix or BRANCH_FIX,
        )
    elif root.status != "running":
        yield finding


def _exports_in(process: Process, step: ExportNode) -> list[Compile]:
    """The calls of torch.export that the step made. They have the symbols."""
    start, end = step.records[0].time, step.records[-1].time
    return [each for each in process.compiles if each.export and start <= each.started <= end]


def _error(node: ExportNode) -> Finding:
    root = node.path()[0]
    chain = node.chain or root.chain
    what = (node.op or node.name) if node.kind == "node" else node.label
    why = innermost(chain).headline if chain else node.note or "no reason was logged"
    inside = f" in {node.module_path}" if node.module_path else ""
    return Finding(
        kind="onnx_error",
        severity="error" if root.status == "failed" else "warning",
        title=f"ONNX export failed at {what}: {why}",
        detail=f"It failed{inside}, on the way {' › '.join(step.label for step in node.path()[:3])}. {why}",
        quote=chain_text(chain) or None,
        location=node.location or root.location,
        stack=node.stack or root.stack,
        evidence=node.records,
    )


def _pinning_stack(captures: list[Compile], dim: StaticDim) -> Stack:
    """The exporter forbids specializing, so the pin shows only as a guard: `Eq(s77, 4)`."""
    for compile in reversed(captures):
        known = [each for each in compile.memo(symbols).values() if each.value == str(dim.size)]
        known.sort(key=lambda symbol: not (symbol.source or "").endswith(f"{dim.input}.size({dim.dim})"))
        for symbol in known:
            for guard in compile.memo(shape_guards):
                if guard.expression.startswith("Eq(") and symbol.name in SYMBOL.findall(guard.expression):
                    return guard.stack
    return ()


def _static_dims(process: Process, node: ExportNode) -> Iterator[Finding]:
    for dim in node.static_dims:
        asked = f" ({dim.name})" if dim.name else ""
        stack = _pinning_stack(_exports_in(process, node), dim)
        location = user_frame(stack)
        why = "This line pins it." if location else "The log does not show which line pins it."
        yield Finding(
            kind="onnx_static_dim",
            severity="warning",
            title=f"{dim.input}.size({dim.dim}){asked} should be dynamic, but the ONNX model fixes it at {dim.size}",
            detail=f"{why} torch reports success, and the model refuses any other size.",
            fix="Take the size with .size(…) or .shape, and keep it out of len(), int() and Python branches.",
            location=location or node.location,
            stack=stack or node.stack,
            evidence=node.records,
        )


def _mismatch(root: ExportNode, output: ExportNode) -> Finding:
    facts = "; ".join(f"{name.lower()}: {value}" for name, value in output.facts())
    return Finding(
        kind="accuracy_mismatch",
        severity="error",
        title=f"The ONNX model's {output.label}",
        detail=f"verify=True ran it beside PyTorch, and only warns of a difference. It found: {facts}.",
        location=root.location,
        stack=root.stack,
        evidence=output.records,
    )


def _unfinished(root: ExportNode, nodes: list[ExportNode]) -> Finding:
    last = [node for node in nodes if node.status == "running"][-1]
    return Finding(
        kind="unfinished",
        severity="error",
        title=f"The ONNX {root.label} never finished: it stopped in {last.label}",
        detail="The log ends there, and its process is gone.",
        location=root.location,
        stack=root.stack,
        evidence=last.records,
    )

"""What Dynamo's reasons for not tracing something mean, and what to change. Tests prove each piece of advice."""

import re
from functools import lru_cache
from typing import NamedTuple

from pt2tui.model.breaks import Reason
from pt2tui.model.stacks import Stack

BRANCH_FIX = "Compute both sides and choose with torch.where, or put them in torch.cond."
_OUTSIDE = "Call it outside the compiled code, and pass the result in."
_WHEN_EAGER = "guard it with `if not torch.compiler.is_compiling():`"
_BY_DESIGN = ("torch.optim.", "torch.nn.parallel.", "torch.distributed.fsdp.")
_BUILTIN = re.compile(r"builtin operator `(\w{1,100})`|^builtin: (\w{1,100})")
_SKIPPED = re.compile(r"module: ([\w.]{1,200}), qualname: ([\w.<>]{1,200})")
_NATIVE = re.compile(r"unsupported builtin ([\w.]{1,200})\. ")  # torch 2.5
_OPERATOR = re.compile(r"aten\.(\w{1,100})")
_QUOTED = re.compile(r"`([^`\n]{1,80})`")


class Explained(NamedTuple):
    subject: str  # a few words for a title
    why: str = ""
    fix: str | None = None
    is_deliberate: bool = False
    is_data_dependent: bool = False


def by_design(subject: str) -> Explained:
    why = "torch splits the graph in its own optimizers and distributed wrappers, and there is nothing to change."
    return Explained(f"{subject}, inside torch", why, is_deliberate=True)


def is_in_torchs_wrappers(stack: Stack) -> bool:
    path = stack[-1].file.replace("\\", "/").replace("/", ".") if stack and not stack[-1].is_user else ""
    return any(package in path for package in _BY_DESIGN)


@lru_cache(maxsize=1024)
def explain_break(reason: Reason) -> Explained:
    headline = reason.headline.lower()
    explanation, context = reason.field("Explanation"), reason.field("Developer debug context")
    builtin = _BUILTIN.search(explanation or reason.headline)
    if builtin and "print" in builtin.groups():
        fix = f"Add print to torch._dynamo.config.reorderable_logging_functions, or {_WHEN_EAGER}."
        return Explained("print()", "A graph cannot hold a call of print.", fix)
    if "logg" in headline:
        return Explained("a logging call", "A graph cannot hold a call of a logger.", f"Remove it, or {_WHEN_EAGER}.")
    if "tensor.backward" in headline:
        fix = "Compile only the forward pass, and call backward() outside. Its graph is compiled all the same."
        return Explained("Tensor.backward()", "A graph cannot hold a backward pass.", fix)
    if found := _data_dependent(headline, f"{reason.headline} {context} {explanation}"):
        return found
    if "torch.compiler.disable" in headline or "torch._dynamo.disable" in headline:
        return Explained("a call of a function under torch.compiler.disable", "It was asked for.", is_deliberate=True)
    if "graph_break" in headline:
        return Explained("torch._dynamo.graph_break()", "It was asked for.", is_deliberate=True)
    if skipped := _SKIPPED.search(context):
        name = f"{skipped[1]}.{skipped[2]}"
        if name.startswith(_BY_DESIGN):
            return by_design(f"{skipped[2]}()")
        return Explained(f"a call of {name}()", f"Dynamo does not trace into {name}.", _OUTSIDE)
    if native := _NATIVE.search(reason.headline):
        return Explained(f"a call of {native[1]}()", f"Dynamo does not trace into {native[1]}.", _OUTSIDE)
    if builtin:
        return Explained(f"{builtin[1] or builtin[2]}()", explanation)
    named = _QUOTED.search(explanation)
    subject = f"{reason.headline} ({named[1]})" if named and named[1] not in reason.headline else reason.headline
    return Explained(subject or "no reason was logged", explanation and explanation.rstrip(".") + ".")


def _data_dependent(headline: str, text: str) -> Explained | None:
    if any(words in headline for words in ("data-dependent branch", "dynamic control flow", "data-dependent jump")):
        why = "Which side to trace depends on a tensor's values, and tracing does not see those."
        return Explained("a branch on a tensor's value", why, BRANCH_FIX, is_data_dependent=True)
    if "tensor.item" in headline or "_local_scalar_dense" in text:
        why = "Reading a tensor into a Python number needs its value, and tracing does not see that."
        fix = "Keep the value as a tensor, or set torch._dynamo.config.capture_scalar_outputs = True."
        return Explained(".item() reads a tensor's value", why, fix, is_data_dependent=True)
    if "dynamic shape operator" in headline:
        name = match[1] if (match := _OPERATOR.search(text)) else "this operator"
        fix = "Set torch._dynamo.config.capture_dynamic_output_shape_ops = True."
        why = f"The shape that {name} returns depends on a tensor's values."
        return Explained(f"{name} has a shape that depends on values", why, fix, is_data_dependent=True)
    if "data dependent" in headline or "data-dependent" in headline:
        name = match[1] if (match := _OPERATOR.search(text)) else "this line"
        return Explained(f"{name} needs a tensor's value", "Tracing does not see values.", is_data_dependent=True)
    return None

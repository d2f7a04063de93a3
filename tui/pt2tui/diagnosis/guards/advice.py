"""What to change for each cause of a recompile. tests/diagnosis/programs proves each piece on a real compile."""

import re

from pt2tui.diagnosis.guards.causes import Cause
from pt2tui.model.names import brief

_DIM = re.compile(r"(.*)\.size\((-?\d+)\)")
_NUMBER = re.compile(r"-?[\d.]{1,30}(?:e[-+]?\d{1,4})?")
_ATTRIBUTE = re.compile(r"\.(?:(?:size|stride)\(-?\d+\)|dim\(\)|dtype|device|requires_grad)$")

_BY_KIND = {
    "stride": "Pass {name}.contiguous(), so that it always has one layout.",
    "dtype": "Convert {name} to one dtype before the call: {name}.to(torch.{before}).",
    "device": "Move {name} to one device before the call.",
    "rank": "Reshape {name} to one rank before the call, for example with {name}.reshape(-1, {name}.size(-1)).",
    "requires_grad": "Pass {name} with the same requires_grad each time: detach() it where no gradient is needed.",
    "alias": "Pass separate tensors every time: clone() the one that repeats.",
    "length": "Keep its length the same. In place of a list that grows, pass one tensor: stack it outside.",
    "arguments": "Pass the same arguments in the same way on every call, also those that have a default.",
    "keys": "Give {name} the same keys, in the same order, on every call.",
    "type": "Pass the same type for {name} on every call. In place of None, pass a tensor that has no effect.",
    "identity": "Create {name} once and reuse it: Dynamo knows it by its identity.",
    "hooks": "Register all hooks before the first compiled call.",
    "backend": "Create the backend once, and pass that same object to every torch.compile.",
}
_BY_NOTE = {
    "parameter": "Let parameters be dynamic: torch._dynamo.config.force_parameter_static_shapes = False.",
    "zero_one": "Sizes 0 and 1 are never dynamic. If they are rare, pad {name} to at least 2; else keep the variant.",
    "duck": "Sizes that are equal in the first call are assumed to stay equal. Make the first call with unequal ones.",
    "inference": "Clone {name} outside torch.inference_mode() before the call.",
}
PINNED = (
    "This line needs the exact size. Compile only the body of the loop over it, or pad the input to a few fixed sizes."
)


def advice(cause: Cause, repeats: bool) -> str | None:
    name = brief(_ATTRIBUTE.sub("", cause.subject))
    if name.startswith("___stack"):
        name = "the tensor"
    if cause.note == "inductor":
        return None
    if cause.note in _BY_NOTE:
        return _BY_NOTE[cause.note].format(name=name)
    if cause.kind == "size" and not repeats and {cause.before, cause.after} & {"0", "1"}:
        return _BY_NOTE["zero_one"].format(name=name)
    if cause.kind == "size" and (dim := _DIM.fullmatch(cause.subject)):
        mark = f"torch._dynamo.maybe_mark_dynamic({name}, {dim[2]}) before the first call"
        return (
            f"Don't compile with dynamic=False, and call {mark}."
            if repeats
            else f"To compile only once, call {mark}, or pass dynamic=True."
        )
    if cause.kind == "shape":
        return "Take the branch on this size outside the compiled code, and compile each side on its own."
    if cause.kind == "state":
        return f"Keep {cause.subject} the same for all calls. If you need both, one more variant is normal."
    if cause.kind == "value":
        return _for_value(cause, name)
    return _BY_KIND[cause.kind].format(name=name, before=cause.before) if cause.kind in _BY_KIND else None


def _for_value(cause: Cause, name: str) -> str | None:
    if cause.before in ("True", "False"):
        return None
    if name.endswith("['lr']"):
        return (
            "Give the optimizer its learning rate as a tensor, lr=torch.tensor(…). Schedulers then change it in place."
        )
    if _NUMBER.fullmatch(cause.before or ""):
        return (
            f"Dynamo compiles a variant for each value of a Python number. Make {name} a tensor. "
            "If it is an index, look the item up outside the compiled code and pass that in."
        )
    return f"Dynamo compiles a variant for each value of {name}. Use it outside the compiled code."

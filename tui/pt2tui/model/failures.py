"""Exceptions as a log holds them."""

import msgspec

from pt2tui.model.stacks import Stack


class Raised(msgspec.Struct, frozen=True):
    type: str
    message: str = ""
    stack: Stack = ()  # its traceback
    user_stack: Stack = ()  # the code that Dynamo was tracing
    link: str | None = None  # how the previous entry of the chain leads here: cause, context or inner

    @property
    def name(self) -> str:
        """The type without its module."""
        return self.type.rpartition(".")[2]

    @property
    def headline(self) -> str:
        first_line = self.message.strip().partition("\n")[0]
        return f"{self.name}: {first_line}" if first_line else self.name


Chain = tuple[Raised, ...]  # the exception that reached the program first, its innermost cause last


def chain_text(chain: Chain) -> str:
    """Every exception with its whole message, the innermost cause first."""
    parts = [f"{raised.name}: {raised.message.strip()}".rstrip(": ") for raised in reversed(chain)]
    return "\n\nwhich led to ".join(parts)

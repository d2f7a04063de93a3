"""The least that a Textual app can do: an empty list, and a line that counts keys."""

from textual.app import App
from textual.widgets import OptionList, Static


class Empty(App):
    presses = 0

    def compose(self):
        yield Static("ready")
        yield OptionList()

    def on_key(self):
        self.presses += 1
        self.query_one(Static).update(f"pressed {self.presses}")


Empty().run()

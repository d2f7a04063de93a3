"""The three panes that every tab shares, and the lines above and below them."""

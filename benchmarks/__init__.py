"""`make bench`. Each figure is a ratio to something that is measured in the same run."""

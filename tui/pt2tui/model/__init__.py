"""Records to a run. Every torch version looks alike from here on."""

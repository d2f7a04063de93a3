"""Console text: `TORCH_LOGS` output, torch's warnings and its tracebacks, amid the program's own output."""

"""What users call: each opens a source, plans a pass, runs it on the engine and reports."""

"""Public wrong-result bugs, emulated on a CPU: one set for the search, and one for causes."""

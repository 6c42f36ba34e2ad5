"""Check each answer, then time gpuloss beside its peers and the memory limit."""

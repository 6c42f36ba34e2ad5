"""Which primitives a set of metrics needs, their mergeable state, and the results."""

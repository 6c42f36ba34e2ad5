"""The primitives that order rows by score: ranked counts, placement, resampling and areas."""

"""Text, plots and HTML from plain arrays. Nothing here computes a metric."""

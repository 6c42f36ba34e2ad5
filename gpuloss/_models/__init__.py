"""Trained models and validation, on the public calls. scikit-learn is imported on first use."""

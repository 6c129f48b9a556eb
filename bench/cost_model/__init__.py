"""The parts of fit_model.py."""

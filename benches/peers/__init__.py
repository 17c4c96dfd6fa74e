"""Checks cltailor's results against NumPy, and times it beside its peers on one device."""

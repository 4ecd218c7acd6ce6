"""Admission, steps and sweeps. The engine knows no kind and no SDK."""

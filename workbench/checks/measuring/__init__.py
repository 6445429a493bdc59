"""Finite differences of a subject, and how far they can be trusted."""

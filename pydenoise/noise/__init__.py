"""Noise: making it, fitting it and describing it."""

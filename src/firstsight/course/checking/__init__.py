"""Checking a student's own code against the reference, and naming the likely mistake."""

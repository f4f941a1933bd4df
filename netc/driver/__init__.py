"""Joins a front end, the passes and a target."""

"""Logged data, validation, privileged critics and constraints."""

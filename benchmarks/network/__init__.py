"""Actors behind a slow link, and behind one that is cut."""

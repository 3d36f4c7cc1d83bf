"""What more actors give."""

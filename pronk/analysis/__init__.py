"""Looks at runs: evaluation reports, videos, learning curves and live status."""

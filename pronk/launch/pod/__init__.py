"""The programs that the chart runs in pods, beside the three services."""

"""The machine that a process runs on: its CPUs, RAM, files and installed packages."""

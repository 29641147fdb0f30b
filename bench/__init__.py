"""Kukri's benchmark. Run `python -m bench --help`."""

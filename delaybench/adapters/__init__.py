"""Thin layers that put `Runtime` into other projects' robot loops."""

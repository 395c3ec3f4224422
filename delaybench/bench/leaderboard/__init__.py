"""Entries → audit → estimates and ranks → Markdown, JSON and a page."""

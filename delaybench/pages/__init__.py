"""The tables, figures and templates that every page shares."""

"""The report: one self-contained page, with its tables, figures and videos."""

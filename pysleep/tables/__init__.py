"""CSV and Excel files as rows of text."""

"""What a reader sees of an estimate: tables, plots, a page and a saved file."""

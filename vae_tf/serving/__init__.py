"""Writing a SavedModel (`signatures`, `export`), and using one (`served`)."""

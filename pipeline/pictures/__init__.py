"""The evaluate stage's pictures, written as PNG files."""

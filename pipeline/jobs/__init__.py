"""A trained model at work on files: streamed in, and written whole or not at all."""

"""The output format, defined once for the writer and the reader. docs/format.md describes it."""

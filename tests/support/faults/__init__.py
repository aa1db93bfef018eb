"""The fault run. docs/development.md describes the method."""

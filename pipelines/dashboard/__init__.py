"""The Superset dashboard: its definition, and the files that Superset imports."""

"""The scripts that measure speed, memory and quality for docs/results.md. They are not in the wheel."""

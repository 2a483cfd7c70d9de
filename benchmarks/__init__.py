"""Side-by-side speed measurements. Run them with `make bench`; they are not part of the wheel."""

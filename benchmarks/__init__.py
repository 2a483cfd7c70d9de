"""What `make bench` and `make hgn-table` run. None of it is in the wheel."""

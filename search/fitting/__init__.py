"""`make fit-search`: the fitting of the search's weights."""

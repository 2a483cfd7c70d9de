"""What the commands show: explanations, tables of scores, HTML pages and plots."""

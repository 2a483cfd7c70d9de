"""What only the command line needs: its flags, settings files, and the ways to ask."""

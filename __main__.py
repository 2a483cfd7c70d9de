"""`python -m hopgraph`, which is also how torchrun starts an installed package."""

from hopgraph.cli import main

if __name__ == "__main__":
    main()

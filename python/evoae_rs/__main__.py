"""`python -m evoae_rs`."""

from evoae_rs.cli import main

if __name__ == "__main__":
    main()

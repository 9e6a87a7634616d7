"""The studies that give the figures in docs/how-it-works. `python -m studies` lists them."""

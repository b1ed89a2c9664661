"""Reading ratings files and measuring recommenders on them."""

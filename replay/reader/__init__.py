"""Reading ratings and catalogues as people really save them."""

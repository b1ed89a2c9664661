"""What is remembered: ids, tables of rows, and the file that holds them."""

"""Users' operators: finding, compiling, guarding and checking them."""

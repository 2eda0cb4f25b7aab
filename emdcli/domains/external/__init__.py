"""Games that users supply as a class, a program or a table."""

"""How to compute: the back-end contract and its kernels. Imports nothing from the rest of arraytree."""

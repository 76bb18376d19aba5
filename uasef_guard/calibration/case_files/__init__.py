"""The steps from the bytes of a file, through its rows and columns, to the parts of a case."""

"""What any program needs: errors, files, tables, compiling and random streams."""

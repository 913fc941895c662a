"""From a folder, an archive or a notebook to a program that can be submitted."""

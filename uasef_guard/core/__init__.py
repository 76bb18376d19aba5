"""Records, errors, files, threads and logging, which every other package uses."""

"""Where bytes come from: files, standard input, compression, folders, and tables saved as text."""

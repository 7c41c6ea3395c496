"""What the tests are built from: packet scripts, a simulated download, capture files and the command line."""

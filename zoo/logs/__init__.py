"""Records of past decisions: tables and Minari datasets."""

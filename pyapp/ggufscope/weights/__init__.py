"""Reading a tensor: regions, pictures, statistics and single weights."""

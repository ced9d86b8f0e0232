"""What algorithms are made of: the learn loop, the batch, the replay store and saving."""

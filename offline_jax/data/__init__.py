"""On the host: datasets, their readers, scaling and the replay buffer."""

"""The recommender behind HTTP: our own server, and TorchServe."""

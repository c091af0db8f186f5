"""The recommender: tables, building, requests and their results."""

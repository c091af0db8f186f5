"""Sentence models."""

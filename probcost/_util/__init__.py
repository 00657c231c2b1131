"""Threads, memory, progress, text and warnings."""

"""Clouds as earlier releases left them. See README.md."""

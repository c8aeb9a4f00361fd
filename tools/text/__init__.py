"""This package handles words, languages and descriptions of sounds."""

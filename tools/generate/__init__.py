"""Make new sound and speech."""

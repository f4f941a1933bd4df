"""The files of torch2ios."""

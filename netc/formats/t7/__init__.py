"""Torch7's own files, `.t7` and `.net`: one serialised Lua object."""

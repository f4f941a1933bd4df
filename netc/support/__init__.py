"""What every layer uses: diagnostics, source positions, files, limits and extras."""

"""What the engine has learned, by the site's own ids."""

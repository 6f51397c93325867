"""Event files: a drive's, written, and any camera's, fed to a controller."""

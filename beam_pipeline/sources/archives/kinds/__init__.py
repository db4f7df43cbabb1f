"""A module for each kind of archive. Each lists members, and raises the errors of members.py."""

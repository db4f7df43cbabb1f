"""Boxes, captions and masks in each format that users have, and their pairing with images."""

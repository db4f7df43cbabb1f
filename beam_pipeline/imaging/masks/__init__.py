"""Masks: reading their files, what they hold, their classes and objects, and fitting them to stored pixels."""

"""Zips, tars and Parquet files of images, read as if they were unpacked.

kinds/ lists the members of each kind. index.py keeps that list, placing.py decides where the members would lie, and
unpacked.py reads any file, be it a member or not.
"""

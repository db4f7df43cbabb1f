"""Finding the images that show one picture, and keeping them out of each other's way.

1. candidates.py sorts short keys to link the files that may be twins, and joins the links into clusters.
2. twins.py makes the second check within each cluster, and joins the twins into groups.
3. settling.py gives a group one split, or drops its copies. Before that, overwritten.py lets an edited file follow
   its picture.
4. counts.py tells what is left.
"""

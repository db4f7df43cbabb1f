"""Finding the images that show one picture, and keeping them out of each other's way.

1. candidates.py puts the files that may be twins into clusters, by the links of imaging/looks/linking.py.
2. imaging/looks/twins.py makes the second check within each cluster, and joins the twins into groups.
3. settling.py gives a group one split, or drops its copies. Before that, overwritten.py lets an edited file follow
   its picture.
4. counts.py tells what is left.
"""

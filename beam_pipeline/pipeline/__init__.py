"""The job. graph.py lists the stages, and stages/ has a module for each."""

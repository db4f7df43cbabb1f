"""Users' tables of labels: finding them, parsing them, and matching their rows with the images."""

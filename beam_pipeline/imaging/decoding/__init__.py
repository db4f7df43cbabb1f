"""Reading image files with Pillow: headers, masks, and the repair of what TensorFlow cannot decode."""

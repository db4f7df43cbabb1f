"""Boxes, captions and masks from COCO, Pascal VOC, YOLO and folders of masks, and their pairing with images."""

"""Data sets of labelled boxes: reads COCO, YOLO, Pascal VOC and CSV, and writes the first two."""

"""Labels in a small file for each image, as LabelMe, Pascal VOC and YOLO keep them."""

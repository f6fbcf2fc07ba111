"""`compare`: whether a restored model computes what its source did, layer by layer."""

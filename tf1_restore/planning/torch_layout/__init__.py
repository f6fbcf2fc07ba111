"""`layout="torch"`: the names and the order of axes that PyTorch gives to the same weights."""

"""One module per row. Each has `measure(scale, folder)`, which returns its figures or raises `Failed`."""

/* A row of average pooling. */

LEAF void average_row(const Row *row) { pool_row(row, 0); }

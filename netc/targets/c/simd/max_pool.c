/* A row of max pooling. */

LEAF void max_row(const Row *row) { pool_row(row, 1); }

/* e^x in place, to the end of the last vector. */

LEAF void exponentials(float *x, Int count) {
    for (Int i = 0; i < count; i += LANES) store(x + i, exponential(load(x + i)));
}

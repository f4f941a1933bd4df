/* Stages a row of one plane of an image. It lies in the caller's memory, which has no slack. */

LEAF void scale_line(float *y, const float *x, Int count, float gain, float shift) {
    if (count < LANES) {
        for (Int i = 0; i < count; i++) y[i] = x[i] * gain + shift;
        return;
    }
    for (Int i = 0; i < count; i += LANES) {
        Int start = least(i, count - LANES);
        store(y + start, mul_add(load(x + start), splat(gain), splat(shift)));
    }
}

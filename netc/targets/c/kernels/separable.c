/* Stages a band by computing it, where the layer before goes row by row. */

static void stage_source(const Work *work, Int first, Int count, float *y) {
    const Work *source = work->call->source;
    Call call = *source->call;
    call.y = y;
    call.y_stride = work->state->bands.strides.column;
    call.room = (int)call.y_stride;
    fill_rows(&(Work){.state = source->state, .call = &call}, first, count, 0);
}

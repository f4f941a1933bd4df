/* OpenCV blends each two neighbours in a row, and then each two such rows, in fixed point. A frame
   that has to become grey does so first. */

#include "frame.h"

#include "vectors.h"

enum { WEIGHT_ONE = 2048, PIXELS_OF_TASK = 1 << 14 };

/* The two source positions of a new one, and their weights. */
typedef struct {
    int at[2], weights[2];
} Taps;

/* One row of the result in the making. Each array has a number for each of its columns. */
typedef struct {
    const Image *image;
    Int width, stride;
    Int whole;            /* the columns whose pixels have four bytes of the row from their start */
    int shifts[3];        /* where each channel lies in a pixel's word; for grey, blue first */
    int is_mixed;         /* colours become grey */
    int32_t *offsets[2];  /* of the left and the right pixel, in bytes */
    int32_t *weights[2];  /* of the same */
    int32_t *words[2][2]; /* the pixels of an even and an odd row, by side */
    int rows[2];          /* of the frame, that `words` hold */
    int row_parities[2], row_weights[2]; /* of the upper and the lower row */
    float *planes[3];
} Line;

enum { LINE_ARRAYS = 11 };

#define SIMD_SOURCE "simd/frame.h"
#include "each_isa.h"

typedef struct {
    const Net *net;
    const Image *image;
    Type type;
    const void *frames;
    void *y;
    Int width, height, bands, band_rows, scratch_stride;
} Conversion;

static Frame frame_at(const void *frames, Int i) {
    Frame frame;
    memcpy(&frame, (const char *)frames + i * sizeof frame, sizeof frame);
    return frame;
}

static int pixel_bytes(int format) { return format == GREY ? 1 : format >= BGRA ? 4 : 3; }

/* OpenCV gives all the weight to the edge for a column beyond it, but not for a row. */
static Taps taps_of(Int i, Int before, Int after, int is_column) {
    volatile double scaled = (i + 0.5) * (1 / ((double)after / before)); /* so that no FMA forms */
    float centre = (float)(scaled - 0.5);
    if (is_column) centre = centre < 0 ? 0 : centre > before - 1 ? (float)(before - 1) : centre;
    Int first = centre < 0 ? -1 : (Int)centre;
    float part = centre - (float)first;
    return (Taps){{(int)min(max(first, 0), before - 1), (int)min(first + 1, before - 1)},
                  {(int)lrintf((1 - part) * WEIGHT_ONE), (int)lrintf(part * WEIGHT_ONE)}};
}

static Line start_line(const Conversion *job, const Frame *frame, int32_t *scratch) {
    const Image *image = job->image;
    Line line = {.image = image, .width = job->width, .stride = round_up(job->width, 16)};
    line.rows[0] = line.rows[1] = -1;
    memset(scratch, 0, 8 * line.stride * sizeof *scratch);
    for (int side = 0; side < 2; side++, scratch += 4 * line.stride) {
        line.offsets[side] = scratch;
        line.weights[side] = scratch + line.stride;
        line.words[0][side] = scratch + 2 * line.stride;
        line.words[1][side] = scratch + 3 * line.stride;
    }
    int step = pixel_bytes(frame->format);
    int is_reversed = (frame->format == RGB || frame->format == RGBA) != image->is_rgb;
    line.is_mixed = image->channels == 1 && step > 1;
    for (int c = 0; c < 3; c++) {
        line.shifts[c] = step == 1 ? 0 : 8 * (is_reversed ? 2 - c : c);
        line.planes[c] = (float *)scratch + c * line.stride;
    }
    for (Int i = 0; i < line.width; i++) {
        Taps taps = taps_of(i, frame->width, line.width, 1);
        for (int side = 0; side < 2; side++) {
            line.offsets[side][i] = taps.at[side] * step;
            line.weights[side][i] = taps.weights[side];
        }
        line.whole += line.offsets[1][i] <= frame->width * step - 4;
    }
    return line;
}

static void gather_row(Line *line, const Frame *frame, int row) {
    const uint8_t *x = frame->pixels + row * frame->stride;
    int sides = frame->width == line->width ? 1 : 2, step = pixel_bytes(frame->format);
    for (int side = 0; side < sides; side++) {
        const int32_t *offsets = line->offsets[side];
        int32_t *words = line->words[row % 2][side];
        Int i = 0;
        for (Int whole = line->whole / 8 * 8; i < whole; i += 8)
            UNROLLED_FOR (int j = 0; j < 8; j++) memcpy(words + i + j, x + offsets[i + j], 4);
        for (; i < line->width; i++)
            for (int j = 0; j < step; j++) ((uint8_t *)(words + i))[j] = x[offsets[i] + j];
    }
    line->rows[row % 2] = row;
}

/* Neighbouring rows of the result often share one of the frame, which is then gathered once. */
static void gather_rows(Line *line, const Frame *frame, Taps taps) {
    for (int i = 0; i < 2; i++) {
        if (taps.weights[i] && line->rows[taps.at[i] % 2] != taps.at[i])
            gather_row(line, frame, taps.at[i]);
        line->row_parities[i] = taps.at[i] % 2;
        line->row_weights[i] = taps.weights[i];
    }
}

/* Puts a row where the input has it. Its pixels begin at `pixel` of the image `y`. */
static void scatter_row(const Line *line, void *y, Type type, Int pixel, Int plane) {
    int channels = line->image->channels, is_last = line->image->has_channels_last;
    Int step = is_last ? channels : 1, width = line->width;
    for (int c = 0; c < channels; c++) {
        const float *from = line->planes[c];
        void *to = element(y, is_last ? pixel * channels + c : c * plane + pixel, type);
        if (type == U8)
            for (Int i = 0; i < width; i++) ((uint8_t *)to)[i * step] = (uint8_t)from[i];
        else if (step > 1)
            for (Int i = 0; i < width; i++) ((float *)to)[i * step] = from[i];
        else
            memcpy(to, from, width * sizeof(float));
    }
}

static void convert_band(const void *argument, Int task, int thread) {
    const Conversion *job = argument;
    const Image *image = job->image;
    Frame frame = frame_at(job->frames, task / job->bands);
    Int plane = job->height * job->width, first = task % job->bands * job->band_rows;
    void *y = element(job->y, task / job->bands * image->channels * plane, job->type);
    void *scratch = element(job->net->scratch.data, thread * job->scratch_stride, U8);
    Line line = start_line(job, &frame, scratch);
    for (Int row = first; row < min(first + job->band_rows, job->height); row++) {
        gather_rows(&line, &frame, taps_of(row, frame.height, job->height, 0));
        DISPATCH(job->net->isa, blend_line)(&line);
        scatter_row(&line, y, job->type, row * job->width, plane);
    }
}

static int check_frame_fields(Net *net, const Frame *frame) {
    if (!frame->pixels) return refuse(net, BAD_ARGUMENT, "a frame's `pixels` is NULL");
    if (frame->format < BGR || frame->format > GREY)
        return refuse(net, BAD_ARGUMENT, "a frame's `format` is none of those in the header");
    if (min(frame->width, frame->height) < 1 || max(frame->width, frame->height) > 1 << 24)
        return refuse(net, BAD_SHAPE, "a frame's `width` and `height` must be from 1 to 16777216");
    Int row = (Int)frame->width * pixel_bytes(frame->format), most = PTRDIFF_MAX / frame->height;
    if (frame->stride < row && frame->stride > -row)
        return refuse(net, BAD_ARGUMENT, "a frame's `stride` is less than the bytes of its row");
    if (frame->stride > most || frame->stride < -most)
        return refuse(net, BAD_ARGUMENT, "a frame's `stride` leads beyond all memory");
    return OK;
}

/* Settles one side of the input: what was asked for, or the model's, or else that of all frames. */
static int settle_side(Net *net, const Port *port, Int *side, int asked, int fixed, int own) {
    int wanted = asked ? asked : fixed ? fixed : own;
    if (wanted < 0 || (fixed && wanted != fixed)) return refuse(net, BAD_SHAPE, port->if_misshapen);
    if (*side && *side != wanted)
        return refuse(net, BAD_SHAPE, "frames of different sizes need a `width` and a `height`");
    *side = wanted;
    return OK;
}

static int convert(Net *net, int number, const void *frames, int count, int width, int height,
                   void *tensor) {
    if (!frames || !tensor) return BAD_ARGUMENT;
    if (number < 0 || number >= net->model->input_count)
        return refuse(net, BAD_ARGUMENT, "the model has no input of that number");
    const Port *port = &net->model->ports[number];
    const Image *image = &port->image;
    if (image->refusal) return refuse(net, BAD_ARGUMENT, image->refusal);
    if (count < 1 || (image->batch && count != image->batch))
        return refuse(net, BAD_SHAPE, port->if_misshapen);
    Conversion job = {.net = net, .image = image, .type = port->type, .frames = frames};
    for (int i = 0; i < count; i++) {
        Frame frame = frame_at(frames, i);
        TRY(check_frame_fields(net, &frame));
        TRY(settle_side(net, port, &job.width, width, image->width, frame.width));
        TRY(settle_side(net, port, &job.height, height, image->height, frame.height));
    }
    int64_t pixels = times(count, times(job.height, job.width));
    if (pixels * image->channels > INT32_MAX) return refuse(net, BAD_SHAPE, port->if_misshapen);

    int threads = pixels >= 2 * PIXELS_OF_TASK ? pool_size(net->pool) : 1;
    Converted *made = &net->converted[number];
    int64_t scratch = LINE_ARRAYS * sizeof(float) * ((int64_t)job.width + 16) / 64 * 64 + 64;
    TRY(reserve(&made->block, pixels * image->channels * size_of(port->type)));
    TRY(reserve(&net->scratch, scratch * threads));
    job.y = made->block.data;
    job.scratch_stride = (Int)scratch;
    job.bands = min(ceil_div(threads, count), job.height);
    job.band_rows = ceil_div(job.height, job.bands);
    TRY(revive_pool(net->pool));
    share_tasks(net, threads, convert_band, &job, count * job.bands);

    int64_t first[] = {count, image->channels, job.height, job.width};
    int64_t last[] = {count, job.height, job.width, image->channels};
    memcpy(made->shape, image->has_channels_last ? last : first, sizeof made->shape);
    memcpy(tensor, &(Tensor){job.y, 4, made->shape}, sizeof(Tensor));
    return OK;
}

API int convert_frames(Net *net, ThreadPool *pool, int number, const void *frames, int count,
                       int width, int height, void *tensor) {
    begin_call(net, pool);
    return end_call(net, convert(net, number, frames, count, width, height, tensor));
}

/* Makes an input from a camera's frames. It resizes them to the very bytes of `cv2.resize`. */

#ifndef NETC_FRAME_H
#define NETC_FRAME_H

#include "net.h"

/* In the order of the public formats. */
enum { BGR = 1, RGB, BGRA, RGBA, GREY };

typedef struct {
    const uint8_t *pixels;
    int width, height;
    ptrdiff_t stride;
    int format;
} Frame;

/* Sets `tensor` to the value of input `number`. `frames` and `tensor` have the layouts of `Frame`
   and `Tensor`. A side of 0 stands for the model's own, or else for the frames'. */
API int convert_frames(Net *net, ThreadPool *pool, int number, const void *frames, int count,
                       int width, int height, void *tensor);

#endif

/* Blends the four pixels of a frame around each of a row's, a lane to a pixel. */

#ifndef ISA
#include "../frame.c"
#else

#define numbers_at SIMD(numbers_at)
#define channel_of SIMD(channel_of)
#define blend_channels SIMD(blend_channels)

INLINE ivec numbers_at(const int32_t *x) {
    ivec numbers;
    memcpy(&numbers, x, sizeof numbers);
    return numbers;
}

/* Grey has the fixed point of `cv2.cvtColor`. */
INLINE ivec channel_of(ivec words, const int shifts[3], int c, int is_mixed) {
    if (!is_mixed) return words >> shifts[c] & 255;
    ivec blue = words >> shifts[0] & 255, green = words >> 8 & 255, red = words >> shifts[2] & 255;
    return (blue * 3735 + green * 19235 + red * 9798 + (1 << 14)) >> 15;
}

INLINE void blend_channels(const Line *given, int channels, int is_mixed) {
    const Line line = *given;
    const Image image = *line.image;
    for (Int i = 0; i < line.width; i += LANES) {
        ivec left = numbers_at(line.weights[0] + i), right = numbers_at(line.weights[1] + i);
        UNROLLED_FOR (int c = 0; c < channels; c++) {
            ivec sum = (ivec){0} + 2;
            UNROLLED_FOR (int r = 0; r < 2; r++) {
                int32_t *const *words = line.words[line.row_parities[r]];
                ivec a = channel_of(numbers_at(words[0] + i), line.shifts, c, is_mixed);
                ivec b = channel_of(numbers_at(words[1] + i), line.shifts, c, is_mixed);
                sum += ((a * left + b * right) >> 4) * line.row_weights[r] >> 16;
            }
            vec value = (vec)(sum >> 2 | (ivec)splat(0x1p23f)) - splat(0x1p23f);
            store(line.planes[c] + i, (value - splat(image.mean[c])) * splat(image.scale));
        }
    }
}

LEAF void SIMD(blend_line)(const Line *line) {
    if (line->image->channels == 3)
        blend_channels(line, 3, 0);
    else if (line->is_mixed)
        blend_channels(line, 1, 1);
    else
        blend_channels(line, 1, 0);
}

#endif
